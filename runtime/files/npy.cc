// NumPy's .npy format: a magic string, a version, and a Python dictionary that describes the data after it.
#include <algorithm>
#include <charconv>
#include <cstddef>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <axle/runtime/tensor_file.h>

#include "runtime/error.h"
#include "runtime/files/convert.h"
#include "runtime/files/stored_tensor.h"

namespace axle::runtime {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

class Header {
 public:
  Header(std::string text, std::string label) : text_(std::move(text)), label_(std::move(label)) {}

  std::string_view descr() const {
    const std::string_view text = value_of("descr");
    if (text.starts_with('[')) fail(AXLE_DTYPE_MISMATCH, {label_, " holds records, which Axle cannot read"});
    const std::size_t end = text.find('\'', 1);
    if (!text.starts_with('\'') || end == std::string_view::npos || end < 2) fail_at("descr");
    return text.substr(1, end - 1);
  }

  bool fortran_order() const {
    const std::string_view text = value_of("fortran_order");
    if (!text.starts_with("True") && !text.starts_with("False")) fail_at("fortran_order");
    return text.starts_with("True");
  }

  std::vector<i64> shape() const {
    std::string_view text = value_of("shape");
    if (!text.starts_with('(')) fail_at("shape");
    std::vector<i64> extents;
    for (text = skip(text.substr(1), " "); !text.starts_with(')');) {
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extents.emplace_back());
      if (error != std::errc()) fail_at("shape");
      text = skip(text.substr(end - text.data()), ", ");
    }
    return extents;
  }

 private:
  [[noreturn]] void fail_at(const char* key) const {
    fail(AXLE_INVALID_FILE, {"the header of ", label_, " has no valid '", key, "'"});
  }

  // The text from the key's value to the end of the header.
  std::string_view value_of(const char* key) const {
    const std::string quoted = join({"'", key, "'"});
    const std::size_t position = text_.find(quoted);
    if (position == std::string::npos) fail_at(key);
    return skip(std::string_view(text_).substr(position + quoted.size()), ": ");
  }

  std::string text_;
  std::string label_;
};

// Also sets the tensor's offset.
Header read_header(StoredTensor& tensor) {
  const InputFile& file = *tensor.file;
  const std::string start = file.read_text(0, std::min<i64>(file.size(), magic.size() + 2));
  if (start.size() < magic.size() + 2 || !start.starts_with(magic)) {
    fail(AXLE_INVALID_FILE, {tensor.label, " is not a .npy file",
                             start.starts_with("PK") ? ": it is an archive; save each array with numpy.save" : ""});
  }
  const int version = static_cast<unsigned char>(start[magic.size()]);
  if (version < 1 || version > 3) {
    fail(AXLE_UNSUPPORTED, {tensor.label, " has .npy version ", version, ", but Axle reads versions 1 to 3"});
  }
  const i64 length_bytes = version == 1 ? 2 : 4;
  i64 length = 0;
  file.read(std::ssize(start), length_bytes, &length);
  tensor.offset = std::ssize(start) + length_bytes + length;
  if (tensor.offset > file.size()) fail(AXLE_INVALID_FILE, {"the header of ", tensor.label, " is cut short"});
  return {file.read_text(tensor.offset - length, length), tensor.label};
}

HostTensor read(const std::string& path) {
  StoredTensor stored;
  stored.label = join({"'", path, "'"});
  stored.file = std::make_shared<const InputFile>(path);
  const Header header = read_header(stored);
  const std::string_view descr = header.descr();
  stored.type_name = descr;
  stored.type = find_stored_type(&StoredType::numpy_name, descr.substr(1));
  stored.big_endian = descr.starts_with('>');
  stored.shape.extents = header.shape();
  HostTensor tensor = stored.read_all();
  if (header.fortran_order()) {
    std::vector<int> reversed(tensor.extents.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    const std::vector<std::byte> columns = tensor.data;
    transpose(columns.data(), permuted(tensor.extents, reversed), reversed, size_of(tensor.dtype), tensor.data.data());
  }
  return tensor;
}

}  // namespace

Result<HostTensor> read_npy(const std::string& path) {
  return guarded_result([&] { return read(path); });
}

}  // namespace axle::runtime
