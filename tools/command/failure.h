// How the command gives up: whatever fails throws, and main prints the message and exits with 1.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>
#include <axle/runtime/status.h>

namespace axle::command {

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::runtime_error(absl::StrCat(parts...));
}

// Takes the compiler's statuses and the runtime's.
template <class Status>
void require(const Status& status) {
  if (!status.ok()) fail(status.message());
}

template <class Result>
auto value_of(Result&& result) {
  require(result.status());
  return *std::forward<Result>(result);
}

}  // namespace axle::command
