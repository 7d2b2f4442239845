// Reading files at an offset, and replacing them atomically.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <axle/dtype.h>

namespace axle::runtime {

class Descriptor {
 public:
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  const int number;  // negative if opening failed
};

// Data is copied out and never mapped, so a later change to the file cannot reach it.
class InputFile {
 public:
  explicit InputFile(std::string path);

  void read(i64 offset, i64 bytes, void* out) const;
  std::string read_text(i64 offset, i64 bytes) const;

  const std::string& path() const { return path_; }
  i64 size() const { return size_; }

 private:
  std::string path_;
  Descriptor descriptor_;
  i64 size_ = 0;
};

// Writes beside the target, syncs and renames, so that a kill or a full disk leaves the old file whole. A link is
// followed. A device or a pipe, which cannot be replaced, is written to.
void replace_file(const std::string& path, std::span<const std::span<const std::byte>> parts);

}  // namespace axle::runtime
