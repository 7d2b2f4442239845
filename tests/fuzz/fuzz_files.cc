// A libFuzzer target for the readers of tensor files. AXLE_READER chooses safetensors, index or npy.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "tests/runtime/programs.h"

namespace axle::runtime::test {
namespace {

void require(bool holds, const std::string& what) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", what.c_str());
  std::abort();
}

// A small file may be refused, but never for want of memory or by an exception that nobody expected.
template <class T>
bool is_accepted(const Result<T>& result) {
  const AxleStatusKind kind = result.status().kind();
  require(kind != AXLE_INTERNAL_ERROR && kind != AXLE_OUT_OF_MEMORY, text(result));
  return result.ok();
}

void use(const HostTensor& tensor) {
  std::uint64_t bytes = size_of(tensor.dtype);
  for (const i64 extent : tensor.extents) bytes *= extent;
  require(bytes == tensor.data.size(), "the data does not have the size of its shape");
  for (const DType dtype : {DType::bf16, DType::f64, DType::i8}) is_accepted(convert(tensor, dtype, "tensor"));
  is_accepted(conform(tensor, lookup_program(AXLE_CPU).functions[0].arguments[0]));
}

void try_safetensors(const std::string& path) {
  is_accepted(Model::load(lookup_program(AXLE_CPU), path));
  const Result<HostTensors> tensors = read_safetensors(path);
  if (!is_accepted(tensors)) return;
  for (const auto& [name, tensor] : *tensors) use(tensor);
}

// Nearly every mutation would spoil the length before a header. So an input that starts with a brace is a header up to
// the first newline and then data, and gets its start here. Any other input is the file as it stands.
std::string framed(const std::string& input, const std::string& magic, std::size_t length_bytes) {
  if (!input.starts_with('{')) return input;
  const std::uint64_t length = std::min(input.find('\n'), input.size() - 1) + 1;
  return magic + std::string(reinterpret_cast<const char*>(&length), length_bytes) + input;
}

void try_input(const std::string& input) {
  static const TemporaryFolder folder;
  const char* chosen = std::getenv("AXLE_READER");
  const std::string_view reader = chosen == nullptr ? "" : chosen;
  if (reader == "safetensors") {
    try_safetensors(folder.write("file", framed(input, "", 8)));
  } else if (reader == "npy") {
    const Result<HostTensor> tensor = read_npy(folder.write("file", framed(input, {"\x93NUMPY\2\0", 8}, 4)));
    if (is_accepted(tensor)) use(*tensor);
  } else {
    require(reader == "index", "set AXLE_READER to safetensors, index or npy");
    // The first line is the index, and the rest its shard.
    const std::size_t end = std::min(input.find('\n'), input.size());
    folder.write("model.safetensors.index.json", input.substr(0, end));
    folder.write("a", framed(input.substr(std::min(end + 1, input.size())), "", 8));
    try_safetensors(folder.path);
  }
}

}  // namespace
}  // namespace axle::runtime::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  axle::runtime::test::try_input({data, data + size});
  return 0;
}
