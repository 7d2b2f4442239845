// Hand-written programs, standing in for compiled objects, and what the runtime's tests share.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <axle/runtime/session.h>
#include <axle/runtime/tensor_file.h>

namespace axle::runtime::test {

// forward(ids i32 [batch <= 8, token <= 64], scale f32 [token]) gives rows f32 [batch, token, next 3], which is
// table[ids] * scale + offset. `table` [vocab 3, next 3] is a param, and `offset` the constant {100, 200, 300}. One
// kernel gathers into the workspace, and a second does the arithmetic.
const AxleProgram& lookup_program(AxleTarget target);

// With the table {0, 1, ..., 8}.
Model lookup_model(AxleTarget target);

// Host data for one call of that program.
struct Lookup {
  Lookup(i64 batch, i64 token);

  std::array<AxleTensor, 3> arguments();
  std::vector<f32> expected() const;

  std::array<i64, 3> extents;
  std::vector<i32> ids;
  std::vector<f32> scale;
  std::vector<f32> rows;
};

// A program with no weights or arguments, whose one launch runs a C++ function.
class Script {
 public:
  explicit Script(AxleTarget target);
  Script(const Script&) = delete;

  Session session(const AxleSessionOptions& options = {}) const;

  std::function<void(i64 begin, i64 end)> run_tasks;
  std::function<void(AxleEmulatedThread&)> run_thread;
  std::function<void(AxleFault&)> before_launch = [](AxleFault&) {};
  i64 tasks = 1;
  i64 operations = 1'000'000'000;
  AxleKernel kernel{};
  AxleVariant variant{};
  AxleProgram program{};

 private:
  AxleEntry entry_{};
};

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string operator/(const std::string& name) const { return path / name; }
  // Returns the file's path.
  std::string write(const std::string& name, const std::string& contents) const;

  std::filesystem::path path;
};

template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return *std::move(result);
}

inline std::string text(const Status& status) { return status.message(); }
inline std::string text(AxleStatus* status) { return text(Status(status)); }
template <class T>
std::string text(const Result<T>& result) {
  return text(result.status());
}

template <class T>
HostTensor host_tensor(std::vector<i64> extents, const std::vector<T>& values, std::vector<std::string> axes = {}) {
  const auto bytes = std::as_bytes(std::span(values));
  return {dtype_of<T>, std::move(extents), std::move(axes), {bytes.begin(), bytes.end()}};
}

template <class T>
std::vector<T> values_of(const HostTensor& tensor) {
  std::vector<T> values(tensor.data.size() / sizeof(T));
  std::ranges::copy(tensor.data, std::as_writable_bytes(std::span(values)).begin());
  return values;
}

}  // namespace axle::runtime::test
