// Reading files at an offset, and replacing them atomically.
#include "runtime/files/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "runtime/error.h"

namespace axle::runtime {
namespace {

[[noreturn]] void fail_with_errno(const char* action, const std::string& path) {
  fail(AXLE_IO_ERROR, {"cannot ", action, " '", path, "': ", std::generic_category().message(errno)});
}

void write_parts(const Descriptor& file, std::span<const std::span<const std::byte>> parts, const std::string& path) {
  for (std::span<const std::byte> rest : parts) {
    while (!rest.empty()) {
      const ssize_t written = write(file.number, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) fail_with_errno("write", path);
      if (written > 0) rest = rest.subspan(written);
    }
  }
}

// Creates a file that no other writer has, and sets `name` to its path.
int create_in(const std::filesystem::path& folder, std::string& name) {
  for (int attempt = 0;; ++attempt) {
    name = folder / join({".axle-", getpid(), "-", attempt, ".tmp"});
    const int number = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number >= 0 || errno != EEXIST) return number;
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

// Without O_NONBLOCK, opening a pipe would wait for its writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_.number < 0 || fstat(descriptor_.number, &status) != 0) fail_with_errno("open", path_);
  if (!S_ISREG(status.st_mode)) fail(AXLE_IO_ERROR, {"cannot read '", path_, "': it is not a regular file"});
  size_ = status.st_size;
}

void InputFile::read(i64 offset, i64 bytes, void* out) const {
  for (i64 done = 0; done < bytes;) {
    const ssize_t got = pread(descriptor_.number, static_cast<char*>(out) + done, bytes - done, offset + done);
    if (got == 0) {
      fail(AXLE_INVALID_FILE, {"'", path_, "' is cut short: it ends before byte ", offset + bytes});
    }
    if (got < 0 && errno != EINTR) fail_with_errno("read", path_);
    if (got > 0) done += got;
  }
}

std::string InputFile::read_text(i64 offset, i64 bytes) const {
  std::string text(bytes, '\0');
  read(offset, bytes, text.data());
  return text;
}

void replace_file(const std::string& path, std::span<const std::span<const std::byte>> parts) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (stream.number < 0) fail_with_errno("write", path);
    return write_parts(stream, parts, path);
  }

  std::error_code error;
  const std::filesystem::path target = exists ? std::filesystem::canonical(path, error) : std::filesystem::path(path);
  if (error) fail(AXLE_IO_ERROR, {"cannot write '", path, "': ", error.message()});
  const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";
  std::string temporary;
  const Descriptor file(create_in(folder, temporary));
  if (file.number < 0) fail_with_errno("write", path);
  try {
    if (exists) fchmod(file.number, old.st_mode & 0777);
    write_parts(file, parts, path);
    if (fsync(file.number) != 0 || std::rename(temporary.c_str(), target.c_str()) != 0) fail_with_errno("write", path);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  // Makes the rename outlast a power cut, on the file systems that can sync a folder.
  const Descriptor directory(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  if (directory.number >= 0) fsync(directory.number);
}

}  // namespace axle::runtime
