// Statuses and their text.
#include "runtime/error.h"

#include <array>
#include <exception>
#include <new>
#include <utility>

namespace axle::runtime {
namespace {

constexpr std::array<const char*, AXLE_INTERNAL_ERROR + 1> kind_names = {
    "OK",        "InvalidArgument",    "ShapeMismatch", "DTypeMismatch", "IndexOutOfRange", "DivisionByZero",
    "EmptyAxis", "OverlappingBuffers", "MissingWeight", "InvalidFile",   "IoError",         "LimitExceeded",
    "Busy",      "Unsupported",        "OutOfMemory",   "DeviceFault",   "InternalError"};

// Stands in when not even a status can be allocated. The text fits inside the string object.
AxleStatus out_of_memory{AXLE_OUT_OF_MEMORY, kind_names[AXLE_OUT_OF_MEMORY]};

AxleStatus make_status(AxleStatusKind kind, std::string_view message) {
  return {kind, join({kind_names[kind], ": ", message})};
}

AxleStatus describe_current_exception() {
  try {
    throw;
  } catch (const AxleStatus& status) {
    return status;
  } catch (const std::bad_alloc&) {
    return make_status(AXLE_OUT_OF_MEMORY, "the host has no memory left");
  } catch (const std::exception& error) {
    return make_status(AXLE_INTERNAL_ERROR, error.what());
  } catch (...) {
    return make_status(AXLE_INTERNAL_ERROR, "an exception of unknown type");
  }
}

}  // namespace

void Piece::append_to(std::string& text) const {
  if (is_number_) {
    text += std::to_string(number_);
  } else {
    text += text_;
  }
}

std::string join(std::initializer_list<Piece> pieces) {
  std::string text;
  for (const Piece& piece : pieces) piece.append_to(text);
  return text;
}

void fail(AxleStatusKind kind, std::initializer_list<Piece> message) { throw make_status(kind, join(message)); }

AxleStatus* status_of_current_exception() noexcept {
  try {
    return new AxleStatus(describe_current_exception());
  } catch (...) {
    return &out_of_memory;
  }
}

}  // namespace axle::runtime

AxleStatusKind axle_status_kind(const AxleStatus* status) { return status == nullptr ? AXLE_OK : status->kind; }

const char* axle_status_message(const AxleStatus* status) {
  return status == nullptr ? axle::runtime::kind_names[AXLE_OK] : status->message.c_str();
}

void axle_status_free(AxleStatus* status) {
  if (status != &axle::runtime::out_of_memory) delete status;
}
