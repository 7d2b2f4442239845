#include "tests/conformance/foreign.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include <absl/strings/str_cat.h>
#include <axle/runtime/tensor_file.h>

namespace axle::conformance {
namespace {

namespace fs = std::filesystem;

absl::Status shell(const fs::path& folder, const std::string& command) {
  const std::string line = absl::StrCat("cd '", folder.string(), "' || exit; ", command);
  // NOLINTNEXTLINE(bugprone-command-processor, concurrency-mt-unsafe)
  return std::system(line.c_str()) == 0 ? absl::OkStatus() : absl::InternalError("this failed: " + line);
}

// One serves all tests, since the emulator takes long to translate the runtime.
class Runner {
 public:
  static Runner& get() {
    static Runner runner;
    return runner;
  }

  fs::path new_folder() {
    const fs::path folder = root_ / std::to_string(folder_count_++);
    fs::create_directory(folder);
    return folder;
  }

  absl::Status ask(const std::string& request, const fs::path& folder) {
    requests_ << request << ' ' << folder << '\n' << std::flush;
    std::string error;
    if (!getline(answers_, error)) return absl::InternalError("the AArch64 runner has died");
    return error.empty() ? absl::OkStatus() : absl::UnknownError(error);
  }

 private:
  Runner() {
    fs::create_directory(root_);
    for (const char* pipe : {"requests", "answers"}) mkfifo((root_ / pipe).c_str(), 0600);
    EXPECT_TRUE(shell(root_, absl::StrCat(ForeignSession::runner_command(), " <requests >answers &")).ok());
    requests_.open(root_ / "requests");
    answers_.open(root_ / "answers");
  }
  ~Runner() { fs::remove_all(root_); }

  fs::path root_ = fs::path(testing::TempDir()) / absl::StrCat("axle_foreign_", getpid());
  int folder_count_ = 0;
  std::ofstream requests_;
  std::ifstream answers_;
};

absl::Status write_arrays(const fs::path& path, const Weights& arrays) {
  runtime::HostTensors tensors;
  for (const auto& [name, array] : arrays) {
    tensors[name] = {array.type.dtype, {}, {}, array.bytes};
    for (const Dim& dim : array.type.dims) tensors[name].extents.push_back(dim.size());
  }
  const runtime::Status status = runtime::write_safetensors(path, tensors);
  return status.ok() ? absl::OkStatus() : absl::InternalError(status.message());
}

}  // namespace

// NOLINTNEXTLINE(concurrency-mt-unsafe)
const char* ForeignSession::runner_command() { return std::getenv("AXLE_AARCH64_RUNNER"); }

ForeignSession::ForeignSession() : folder_(Runner::get().new_folder()) {}

ForeignSession::~ForeignSession() {
  EXPECT_TRUE(Runner::get().ask("close -", folder_).ok());
  fs::remove_all(folder_);
}

absl::StatusOr<std::shared_ptr<ForeignSession>> ForeignSession::open(const lower::Module& module,
                                                                     const lower::Options& options,
                                                                     const Weights& weights) {
  const absl::StatusOr<std::string> object = module.compile(options);
  if (!object.ok()) return object.status();
  auto session = std::make_shared<ForeignSession>();
  const fs::path& folder = session->folder_;
  std::ofstream(folder / "model.o", std::ios::binary) << *object;
  absl::Status status = shell(folder, "aarch64-linux-gnu-ld -shared model.o -o model.so");
  status.Update(write_arrays(folder / "weights.safetensors", weights));
  status.Update(Runner::get().ask(absl::StrCat("open ", module.signature().name), folder));
  if (!status.ok()) return status;
  return session;
}

absl::StatusOr<std::vector<Array>> ForeignSession::call(const std::vector<Array>& inputs, i64 function) const {
  Weights numbered;
  for (const Array& input : inputs) numbered.emplace(std::to_string(numbered.size()), input);
  absl::Status status = write_arrays(folder_ / "inputs.safetensors", numbered);
  status.Update(Runner::get().ask(absl::StrCat("call ", function), folder_));
  if (!status.ok()) return status;

  const auto tensors = runtime::read_safetensors(folder_ / "outputs.safetensors");
  if (!tensors.ok()) return absl::InternalError(tensors.status().message());
  std::vector<Array> outputs;
  while (outputs.size() < tensors->size()) {
    const runtime::HostTensor& tensor = tensors->at(std::to_string(outputs.size()));
    TensorType type{tensor.dtype, {}};
    for (std::size_t i = 0; i < tensor.extents.size(); ++i) type.dims.push_back({tensor.axes[i], tensor.extents[i]});
    outputs.emplace_back(type).bytes = tensor.data;
  }
  return outputs;
}

}  // namespace axle::conformance
