// Files, child processes and dlopen, with failures that name their cause.
#include "tools/command/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "tools/command/failure.h"

namespace axle::command {

namespace fs = std::filesystem;

fs::path axle_prefix() { return fs::canonical("/proc/self/exe").parent_path().parent_path(); }

void require_file(const fs::path& path) {
  if (access(path.c_str(), R_OK) != 0) fail("cannot read ", path.string(), ": ", std::strerror(errno));
  if (fs::is_directory(path)) fail("cannot read ", path.string(), ": ", std::strerror(EISDIR));
}

std::string read_file(const fs::path& path) {
  require_file(path);
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void write_file(const fs::path& path, std::string_view bytes) {
  if (fs::is_regular_file(path) && read_file(path) == bytes) return;
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) fail("cannot write ", path.string(), ": ", std::strerror(errno));
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = fs::temp_directory_path() / "axle-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail("cannot create ", pattern, ": ", std::strerror(errno));
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::optional<std::string> try_cxx(const std::vector<std::string>& flags, const std::vector<std::string>& files,
                                   const fs::path& output, int stream) {
  // As for make, CXX may be several words: "ccache g++".
  const char* cxx = std::getenv("CXX");
  std::vector<std::string> words = absl::StrSplit(cxx == nullptr ? "" : cxx, ' ', absl::SkipEmpty());
  if (words.empty()) words = {"c++"};
  const std::string compiler = absl::StrJoin(words, " ");
  words.insert(words.end(), flags.begin(), flags.end());
  // The compiler would take these for a flag and for a file of flags.
  for (const std::string& file : files)
    words.push_back(file.starts_with('-') || file.starts_with('@') ? "./" + file : file);
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!output.empty()) {
    posix_spawn_file_actions_addopen(&actions, stream, output.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  }
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot run ", compiler, ": ", std::strerror(error), "; install g++, or set CXX");
  int status = 0;
  if (waitpid(child, &status, 0) == child && status == 0) return std::nullopt;
  return compiler + " failed on " + absl::StrJoin(files, ", ");
}

void run_cxx(const std::vector<std::string>& flags, const std::vector<std::string>& files, const fs::path& output) {
  if (const auto failure = try_cxx(flags, files, output, STDOUT_FILENO)) fail(*failure);
}

void* open_library(const fs::path& path) {
  // dlopen would search the library path for a bare name.
  void* library = dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load ", dlerror());
  return library;
}

}  // namespace axle::command
