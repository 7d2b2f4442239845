// Runs the CUDA toolkit's assembler, the one part of the toolkit that Axle uses.
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>

#include "lower/compiler.h"
#include "lower/cuda/cuda.h"

namespace axle::lower {
namespace {

absl::StatusOr<std::string> find_ptxas() {
  llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName("ptxas");
  if (!path) path = llvm::sys::findProgramByName("ptxas", {"/usr/local/cuda/bin"});
  if (path) return *path;
  return absl::FailedPreconditionError(
      "compiling for cuda needs ptxas from the CUDA Toolkit 12.0 or later, and it is neither on PATH nor in "
      "/usr/local/cuda/bin; the targets cpu and cuda-emulated need no toolkit");
}

// A file that is removed with this object.
class TemporaryFile {
 public:
  explicit TemporaryFile(llvm::StringRef suffix, llvm::StringRef contents = "") {
    int descriptor = -1;
    error_ = llvm::sys::fs::createTemporaryFile("axle", suffix, descriptor, path_);
    if (error_) return;
    remover_.setFile(path_);
    llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/true);
    out << contents;
    out.close();
    error_ = out.error();
    out.clear_error();
  }

  llvm::StringRef path() const { return path_; }
  std::error_code error() const { return error_; }
  std::string read() const {
    const auto buffer = llvm::MemoryBuffer::getFile(path_);
    return buffer ? (*buffer)->getBuffer().str() : "";
  }

 private:
  llvm::SmallString<128> path_;
  llvm::FileRemover remover_;
  std::error_code error_;
};

}  // namespace

absl::Status cuda_toolkit_status() { return find_ptxas().status(); }

absl::StatusOr<std::string> assemble(const std::string& ptx, const std::string& architecture) {
  const absl::StatusOr<std::string> ptxas = find_ptxas();
  if (!ptxas.ok()) return ptxas.status();
  const TemporaryFile input("ptx", ptx);
  const TemporaryFile output("cubin");
  const TemporaryFile log("log");
  for (const TemporaryFile* file : {&input, &output, &log}) {
    if (file->error())
      return absl::UnavailableError("could not write a temporary file for ptxas: " + file->error().message());
  }
  std::string message;
  const int status =
      llvm::sys::ExecuteAndWait(*ptxas, {*ptxas, "--gpu-name", architecture, "-o", output.path(), input.path()},
                                std::nullopt, {std::nullopt, log.path(), log.path()}, 0, 0, &message);
  std::string cubin = output.read();
  if (status == 0 && !cubin.empty()) return cubin;
  return absl::UnknownError(*ptxas + " failed for " + architecture + ": " + message + log.read());
}

}  // namespace axle::lower
