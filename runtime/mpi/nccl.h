// The part of NCCL that sharding uses, declared here so that building needs no toolkit.
// tests/tools/nccl_stand_in.cc tries these against the declarations of nccl.h.
#pragma once

#include <array>
#include <cstddef>
#include <string>

#include <axle/ranks.h>

namespace axle::runtime::nccl {

struct Communicator;
struct Stream;
struct UniqueId {
  std::array<char, 128> bytes;
};

// ncclResult_t, ncclDataType_t and ncclRedOp_t.
inline constexpr int success = 0;
inline constexpr int int32 = 2;
inline constexpr int int64 = 4;
inline constexpr int float32 = 7;
inline constexpr int float64 = 8;
inline constexpr int sum = 0;
inline constexpr int max = 2;

// Each row has our name, NCCL's, the result and the parameters.
#define AXLE_NCCL_FUNCTIONS(X)                                                                         \
  X(error_string, ncclGetErrorString, const char*, int)                                                \
  X(unique_id, ncclGetUniqueId, int, UniqueId*)                                                        \
  X(connect, ncclCommInitRank, int, Communicator**, int, UniqueId, int)                                \
  X(all_reduce, ncclAllReduce, int, const void*, void*, std::size_t, int, int, Communicator*, Stream*) \
  X(destroy, ncclCommDestroy, int, Communicator*)

struct Functions {
#define AXLE_DECLARE(name, symbol, Result, ...) Result (*name)(__VA_ARGS__);
  AXLE_NCCL_FUNCTIONS(AXLE_DECLARE)
#undef AXLE_DECLARE
};

// Its failures are std::runtime_error.
class Library {
 public:
  explicit Library(const std::string& path);

  UniqueId make_id() const;
  // All ranks call this with one id, each with its own GPU's context current.
  void connect(const UniqueId& id, int rank, int count);
  void all_reduce(const AxleMessage& message) const;
  void disconnect() const;

 private:
  void check(int result, const char* action) const;

  Functions functions_ = {};
  Communicator* communicator_ = nullptr;
};

}  // namespace axle::runtime::nccl
