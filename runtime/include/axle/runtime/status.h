// The runtime's statuses for C++.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <axle/runtime.h>

namespace axle::runtime {

namespace detail {
template <auto destroy>
struct Deleter {
  void operator()(auto* handle) const { destroy(handle); }
};
}  // namespace detail

class [[nodiscard]] Status {
 public:
  Status() = default;
  // Takes over what a function of <axle/runtime.h> returned.
  explicit Status(AxleStatus* status) {
    if (status != nullptr) status_.reset(status, axle_status_free);
  }

  bool ok() const { return status_ == nullptr; }
  AxleStatusKind kind() const { return axle_status_kind(status_.get()); }
  const char* message() const { return axle_status_message(status_.get()); }

 private:
  std::shared_ptr<AxleStatus> status_;
};

// A value, or the reason that there is none. Dereference it only if ok().
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  // NOLINTBEGIN(bugprone-unchecked-optional-access): the caller checks ok().
  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }
  // NOLINTEND(bugprone-unchecked-optional-access)

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace axle::runtime
