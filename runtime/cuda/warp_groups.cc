// TMA and wgmma end at once here. So a stage that is released too early shows, but a missing wait for wgmma does not.
#include "runtime/cuda/warp_groups.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <vector>

#include <axle/abi.h>
#include <axle/narrow_float.h>

namespace axle::runtime::cuda {
namespace {

constexpr i64 side = AXLE_BOX_SIDE;
constexpr i64 line_bytes = 2 * side;
constexpr i64 terms = 16;

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

i64 number_after(std::string_view text, std::string_view part) {
  i64 number = 0;
  std::from_chars(text.data() + text.find(part) + part.size(), text.data() + text.size(), number);
  return number;
}

i64 word(const Cluster::Thread& thread, i64 operand) { return static_cast<std::int32_t>(thread.operands[operand]); }

// The number of each 16 bytes in a line of 128 is xored with the number of that line in eight.
i64 swizzled(i64 address) { return address ^ (address >> 7 & 7) << 4; }

float widened(std::uint16_t bits, bool is_bf16) { return is_bf16 ? widen(bf16{bits}) : widen(f16{bits}); }

// The address of term k in row or column i of the matrix that a descriptor names.
i64 address_in(std::uint64_t descriptor, bool is_transposed, i64 i, i64 k) {
  const auto field = [&](int bit) { return static_cast<i64>(descriptor >> bit & 0x3fff) * 16; };
  const i64 line = is_transposed ? k : i;
  const i64 along = is_transposed ? i / side * field(16) + i % side * 2 : k * 2;
  return swizzled(field(0) + line / 8 * field(32) + line % 8 * line_bytes + along);
}

}  // namespace

void Cluster::Barrier::arrive(i64 arrivals, i64 more_bytes) {
  arrived += arrivals;
  bytes += more_bytes;
  if (arrived != count || bytes != 0) return;
  arrived = 0;
  ++phase;
}

Cluster::Condition Cluster::meet(i64 block, i64 name, i64 count) {
  Barrier& barrier = barriers_[{block, -1 - name}];
  barrier.count = count;
  const i64 phase = barrier.phase;
  barrier.arrive(1, 0);
  return [&barrier, phase] { return barrier.phase > phase; };
}

Cluster::Condition Cluster::execute(std::string_view ptx, const Thread& thread,
                                    const std::function<void(Address, i64)>& check) {
  const auto barrier = [&]() -> Barrier& {
    return barriers_[{has(ptx, "mapa") ? word(thread, 1) : thread.block, word(thread, 0)}];
  };
  if (ptx.starts_with("wgmma") || ptx.starts_with("fence") || ptx.starts_with("setmaxnreg") ||
      ptx.starts_with(".pragma"))
    return {};
  if (ptx.starts_with("bar.warp")) return [] { return true; };
  if (ptx.starts_with("bar.sync")) return meet(thread.block, number_after(ptx, " "), word(thread, 0));
  if (ptx.starts_with("barrier.cluster")) return meet(-1, 0, std::ssize(shared_) * threads_);
  if (has(ptx, "mbarrier.try_wait.parity"))
    return [&waited = barrier(), parity = word(thread, 1)] { return waited.phase % 2 != parity; };
  if (ptx.starts_with("cp.async.bulk.tensor")) {
    copy_box(ptx, thread, check);
  } else if (ptx.starts_with("mbarrier.init")) {
    barrier() = {.count = word(thread, 1)};
  } else if (has(ptx, "mbarrier.arrive")) {
    barrier().arrive(1, has(ptx, "expect_tx") ? word(thread, 1) : 0);
  } else if (ptx.starts_with("cvt.u32.u64")) {
    thread.operands[0] = thread.operands[1] - address_of(shared_[thread.block]);
  } else if (ptx.starts_with("shfl.sync.idx")) {
    thread.operands[0] = thread.operands[1];
  } else if (has(ptx, "elect.sync")) {
    thread.operands[0] = thread.number % 32 == 0 ? 1 : 0;
  } else if (has(ptx, "%cluster_ctarank")) {
    thread.operands[0] = thread.block;
  } else {
    return [] { return false; };
  }
  return {};
}

// The emulated driver leaves the address in the map's offset, and its strides in bytes.
void Cluster::copy_box(std::string_view ptx, const Thread& thread, const std::function<void(Address, i64)>& check) {
  AxleTensorMap map;
  std::memcpy(&map, pointer_to(thread.operands[2]), sizeof map);
  for (i64 block = 0; block < std::ssize(shared_); ++block) {
    if (block != thread.block && !has(ptx, "multicast")) continue;
    for (i64 line = 0; line < side; ++line) {
      Address from = map.offset;
      i64 count = std::clamp<i64>(map.extents[0] - word(thread, 3), 0, side);
      for (i64 axis = 0; axis < map.rank; ++axis) {
        const i64 index = word(thread, 3 + axis) + (axis == 1 ? line : 0);
        from += index * map.strides[axis];
        if (index >= map.extents[axis]) count = 0;
      }
      std::array<std::byte, line_bytes> bytes{};
      if (count > 0) {
        check(from, 2 * count);
        std::memcpy(bytes.data(), pointer_to(from), 2 * count);
      }
      for (i64 piece = 0; piece < line_bytes; piece += 16)
        std::memcpy(shared_[block] + swizzled(word(thread, 0) + line * line_bytes + piece), &bytes[piece], 16);
    }
    barriers_[{block, word(thread, 1)}].arrive(0, -side * line_bytes);
  }
}

// The text ends in whether to add, two signs, and whether each operand in shared memory is transposed.
void Cluster::multiply(std::string_view ptx, std::span<const Thread> warp) const {
  const i64 columns = number_after(ptx, "m64n");
  const i64 sums = columns / 2;
  const bool is_bf16 = has(ptx, "bf16");
  const bool has_registers = has(ptx, "}, {");
  const auto flag = [&](std::size_t from_end) { return ptx[ptx.size() - 2 - 3 * from_end] == '1'; };
  const auto element = [&](i64 operand, bool is_transposed, i64 i, i64 k) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, shared_[warp[0].block] + address_in(warp[0].operands[operand], is_transposed, i, k),
                sizeof bits);
    return widened(bits, is_bf16);
  };
  std::array<std::array<float, terms>, 16> a{};
  std::vector<std::array<float, terms>> b(columns);
  for (i64 k = 0; k < terms; ++k) {
    for (i64 row = 0; row < 16; ++row) {
      if (has_registers) {
        const std::uint64_t pair = warp[row % 8 * 4 + k % 8 / 2].operands[sums + row / 8 + k / 8 * 2];
        a[row][k] = widened(static_cast<std::uint16_t>(pair >> (k % 2 * 16)), is_bf16);
      } else {
        a[row][k] = element(sums, flag(1), warp[0].number / 32 % 4 * 16 + row, k);
      }
    }
    for (i64 column = 0; column < columns; ++column)
      b[column][k] = element(sums + (has_registers ? 4 : 1), flag(0), column, k);
  }
  const bool adds = flag(has_registers ? 3 : 4);
  for (i64 lane = 0; lane < std::ssize(warp); ++lane) {
    for (i64 i = 0; i < sums; ++i) {
      std::uint64_t& sum = warp[lane].operands[i];
      double total = adds ? std::bit_cast<float>(static_cast<std::uint32_t>(sum)) : 0;
      const auto& row = a[lane / 4 + i / 2 % 2 * 8];
      const auto& column = b[i / 4 * 8 + lane % 4 * 2 + i % 2];
      for (i64 k = 0; k < terms; ++k) total += static_cast<double>(row[k]) * column[k];
      sum = std::bit_cast<std::uint32_t>(static_cast<float>(total));
    }
  }
}

}  // namespace axle::runtime::cuda
