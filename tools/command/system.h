// What the command asks of the operating system: files, the C++ compiler and shared libraries.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace axle::command {

// The folder that holds bin/axle, include/axle and lib/libaxle_runtime.a.
std::filesystem::path axle_prefix();

void require_file(const std::filesystem::path& path);
std::string read_file(const std::filesystem::path& path);
// Leaves a file that has these bytes untouched, so that nothing is rebuilt for it.
void write_file(const std::filesystem::path& path, std::string_view bytes);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// Runs $CXX, or else c++, on `files`. Its messages go to our stderr, and its stdout to `output` if that is given.
void run_cxx(const std::vector<std::string>& flags, const std::vector<std::string>& files,
             const std::filesystem::path& output = {});
// The same, but `output` takes the stream of that number, and the compiler's failure is returned.
std::optional<std::string> try_cxx(const std::vector<std::string>& flags, const std::vector<std::string>& files,
                                   const std::filesystem::path& output = {}, int stream = 1);

// The library stays loaded. Its undefined symbols bind to this program's.
void* open_library(const std::filesystem::path& path);

}  // namespace axle::command
