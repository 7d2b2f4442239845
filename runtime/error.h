// Inside the runtime a failure is an exception; `guarded` turns it into a status before it can reach the host.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

#include <axle/runtime.h>
#include <axle/runtime/status.h>

struct AxleStatus {
  AxleStatusKind kind;
  std::string message;
};

namespace axle::runtime {

// A part of a message. It is trivial to make, which keeps the many places that can fail small.
class Piece {
 public:
  Piece(const char* text) : text_(text) {}
  Piece(std::string_view text) : text_(text) {}
  Piece(const std::string& text) : text_(text) {}
  Piece(std::integral auto number) : number_(static_cast<int64_t>(number)), is_number_(true) {}

  void append_to(std::string& text) const;

 private:
  std::string_view text_;
  int64_t number_ = 0;
  bool is_number_ = false;
};

std::string join(std::initializer_list<Piece> pieces);

// Throws an AxleStatus.
[[noreturn, gnu::cold]] void fail(AxleStatusKind kind, std::initializer_list<Piece> message);

// Fails unless the host passed something for `name`.
void require(const auto* pointer, const char* name) {
  if (pointer == nullptr) fail(AXLE_INVALID_ARGUMENT, {"'", name, "' is null"});
}

AxleStatus* status_of_current_exception() noexcept;

AxleStatus* guarded(const auto& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return status_of_current_exception();
  }
}

auto guarded_result(const auto& body) -> Result<decltype(body())> {
  try {
    return body();
  } catch (...) {
    return Status(status_of_current_exception());
  }
}

}  // namespace axle::runtime
