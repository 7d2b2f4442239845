// Slices of both operands pass through a ring of stages in shared memory: while the warps multiply one, the next two
// are on their way. The warps stand in two rows, and the threads of each in 8 rows of 4, as mma.sync has them.
#include "lower/cuda/block_dot.h"

#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lower/cuda/cuda.h"
#include "lower/cuda/warp_matrices.h"
#include "lower/dialect/tile_builder.h"

namespace axle::lower {
namespace {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;
using lanes::Lanes;
using mlir::Value;

constexpr int stages = 3;
// Of one row of a slice. Three stages of 128 rows and 128 columns then take 48 KiB.
constexpr int slice_bytes = 64;
constexpr int warp_size = warp_threads;
constexpr int warp_rows = 2;
constexpr int lane_rows = 8;
constexpr int lane_columns = 4;
// The depth of one mma.sync.
constexpr int fragment_bytes = 32;

// The rows, or the columns, of which a thread has sums: `count` of them, in runs that alternate with those of the other
// `lanes` threads along that side of its warp.
struct Share {
  Lanes first() const { return warp_start + lane * run; }
  int distance(int i) const { return i / run * run * lanes + i % run; }

  Lanes warp_start;
  Lanes lane;
  int lanes;
  int count;
  int run;
};

int bytes_of(Value buffer) { return static_cast<int>(size_of(tile::dtype_of(buffer))); }

int slice_depth(tile::BlockDotOp dot) {
  const auto [least, most] = std::minmax({bytes_of(dot.getLeft()), bytes_of(dot.getRight())});
  return std::max(slice_bytes / most, static_cast<int>(widest_access_bytes) / least);
}

bool fits_matrices(tile::BlockDotOp dot, DType sums) {
  if (dot.getLeft().getType() != dot.getRight().getType()) return false;
  const DType operands = tile::dtype_of(dot.getLeft());
  if (operands == DType::i8) return sums == DType::i32 || dot.getSteps();
  return is_narrow_float(operands) && sums == DType::f32;
}

// How many adjacent elements of an operand a thread takes from shared memory at once, without ldmatrix.
int read_length(const StagedOperand& operand) { return size_of(operand.dtype()) == 8 ? 2 : 4; }

class BlockDot {
 public:
  BlockDot(const ThreadBlock& block, tile::BlockDotOp dot)
      : block_(block),
        b_(block.thread.builder()),
        dot_(dot),
        dtype_(tile::dtype_of(dot.getBody()->getArgument(1))),
        has_matrices_(fits_matrices(dot, dtype_)),
        depth_(slice_depth(dot)),
        left_(block, matrix_of(dot.getLeft()), depth_, 0, has_matrices_),
        right_(block, matrix_of(dot.getRight()), depth_, left_.bytes(), has_matrices_),
        steps_(block, dot.getDepths(), depth_),
        rows_(share(left_, dot.rows() / warp_rows, warp() / warp_columns(), lane() / lane_columns, lane_rows,
                    /*matrix_run=*/1)),
        columns_(share(right_, dot.columns() / warp_columns(), warp() % warp_columns(), lane() % lane_columns,
                       lane_columns, /*matrix_run=*/2)) {}

  std::int64_t lower() {
    hand_over(sum_slices());
    return std::max(std::int64_t{stages} * stage_bytes(), size_of(dtype_) * dot_.pitch() * half_rows());
  }

 private:
  Lanes warp() const { return block_.thread / warp_size; }
  Lanes lane() const { return block_.thread % warp_size; }
  int warp_columns() const { return block_.threads / warp_size / warp_rows; }
  int half_rows() const { return rows_.count * rows_.lanes; }
  int stage_bytes() const { return left_.bytes() + right_.bytes(); }
  mlir::Type sum_type() const { return register_type(b_.getContext(), dtype_); }
  int fragment_depth() const { return fragment_bytes / static_cast<int>(size_of(left_.dtype())); }
  int sum_number(int row, int column) const { return row * columns_.count + column; }

  Share share(const StagedOperand& operand, int warp_width, Lanes warp, Lanes lane, int lanes, int matrix_run) const {
    const int count = warp_width / lanes;
    if (operand.is_transposed_in_pairs()) matrix_run *= 2;
    const int run = operand.runs_along_depth() ? 1 : std::min(read_length(operand), count);
    return {warp * warp_width, lane, lanes, count, has_matrices_ ? matrix_run : run};
  }

  // Step s fetches slice s and multiplies the slice fetched two steps before. Its barrier says both that this one has
  // arrived for every thread, and that all are done with the stage that is overwritten next.
  Registers sum_slices() {
    const Lanes steps = steps_.count();
    const int count = rows_.count * columns_.count;
    const Value zero = mlir::arith::ConstantOp::create(b_, b_.getZeroAttr(sum_type()));
    const int restart = static_cast<int>(dot_.getRestart()) / depth_;

    // The carries are the sums, the totals of those before the last restart, and the offset of the stage to fill.
    Registers carries(restart > 0 ? 2 * count : count, zero);
    carries.push_back(block_.thread.constant(0).value());
    carries = block_.repeat(steps + (stages - 1), 1, carries, [&](Lanes step, Registers sums) {
      const Lanes filled = step.with(sums.pop_back_val());
      const Lanes oldest = select(filled < (stages - 1) * stage_bytes(), filled + stage_bytes(), 0);
      NVVM::CpAsyncWaitGroupOp::create(b_, stages - 2);
      mlir::gpu::BarrierOp::create(b_);
      block_.when(step < steps, [&] { fetch(block_.bytes_after(block_.shared, filled), step); });
      NVVM::CpAsyncCommitGroupOp::create(b_);
      const Registers recent(sums.begin(), sums.begin() + count);
      const Registers updated = block_.when(step >= stages - 1, recent, [&] {
        const Value stage = block_.bytes_after(block_.shared, oldest);
        if (dot_.getSteps()) return multiply_levels(stage, steps_.first_point(step - (stages - 1)), recent);
        return has_matrices_ ? multiply_matrices(stage, recent) : multiply_elements(stage, recent);
      });
      llvm::copy(updated, sums.begin());
      if (restart > 0) {
        sums = block_.when(step % restart == 0, sums, [&] {
          Registers restarted(count, zero);
          llvm::append_range(restarted, add_halves(sums));
          return restarted;
        });
      }
      sums.push_back(oldest.value());
      return sums;
    });
    carries.pop_back();
    return restart > 0 ? add_halves(carries) : carries;
  }

  Registers add_halves(llvm::ArrayRef<Value> values) const {
    const std::size_t half = values.size() / 2;
    return llvm::map_to_vector<4>(llvm::seq(half), [&](std::size_t i) {
      return block_.lowering.apply({ScalarOp::add, dtype_, dtype_}, {values[i], values[half + i]});
    });
  }

  void fetch(Value stage, Lanes step) {
    const mlir::ValueRange depths = dot_.getDepths();
    const llvm::SmallVector<Lanes> indices = steps_.first_point(step);
    const bool are_whole = tile::known_integer(depths.back()).value_or(1) % depth_ == 0;
    const Lanes count = are_whole ? block_.thread.constant(depth_)
                                  : to_integer(at_most(block_.lowered(depths.back()) - indices.back(), depth_), 32);
    left_.fetch(stage, indices, count);
    right_.fetch(stage, indices, count);
  }

  // The squares of a warp's part of an operand at `depth`, four registers each. The second and the fourth are 8 further
  // across, or 1 if transposed in pairs, and the last two are the deeper half.
  Registers load_fragments(const StagedOperand& operand, const Share& share, Value stage, int depth) {
    const Lanes matrix = lane() / matrix_side;
    const Lanes line = lane() % matrix_side;
    const bool is_paired = operand.is_transposed_in_pairs();
    const Lanes across = is_paired ? share.warp_start : share.warp_start + matrix % 2 * matrix_side;
    const Lanes deep = (is_paired ? matrix * matrix_side : matrix / 2 * fragment_depth() / 2) + depth;
    const bool is_transposed = !operand.runs_along_depth();
    Registers registers;
    for (int further = 0; further < share.count * share.lanes; further += fragment_side) {
      const Value address = is_transposed ? operand.address(stage, across, further, deep + line)
                                          : operand.address(stage, across + line, further, deep);
      llvm::append_range(registers, load_square(block_, address, is_transposed));
    }
    return is_paired ? separate_pairs(registers) : registers;
  }

  // Of each two registers, the even bytes and then the odd ones.
  Registers separate_pairs(llvm::ArrayRef<Value> registers) {
    const auto bytes = [&](Value word) {
      return LLVM::BitcastOp::create(b_, mlir::VectorType::get(4, b_.getI8Type()), word);
    };
    Registers separated;
    for (std::size_t i = 0; i < registers.size(); i += 2) {
      const Value low = bytes(registers[i]);
      const Value high = bytes(registers[i + 1]);
      for (const std::int64_t odd : {0, 1}) {
        const Value word = mlir::vector::ShuffleOp::create(
            b_, low, high, llvm::ArrayRef<std::int64_t>{odd, odd + 2, odd + 4, odd + 6});
        separated.push_back(LLVM::BitcastOp::create(b_, b_.getI32Type(), word));
      }
    }
    return separated;
  }

  // One mma.sync updates two rows by two columns of each thread's sums.
  Registers multiply_matrices(Value stage, Registers sums) {
    const bool is_paired = right_.is_transposed_in_pairs();
    for (int depth = 0; depth < depth_; depth += fragment_depth()) {
      const Registers left = load_fragments(left_, rows_, stage, depth);
      const Registers right = load_fragments(right_, columns_, stage, depth);
      for (int row = 0; row < rows_.count; row += 2) {
        for (int column = 0; column < columns_.count; column += 2) {
          const int a = row / 2 * 4;
          const int b = column / 4 * 4 + column / 2 % 2;
          const auto [first, second] = is_paired ? std::pair(b, b + 2) : std::pair(column, column + 1);
          const std::array places = {sum_number(row, first), sum_number(row, second), sum_number(row + 1, first),
                                     sum_number(row + 1, second)};
          const Registers product =
              multiply_square(block_, left_.dtype(), llvm::ArrayRef(left).slice(a, 4), {right[b], right[b + 2]},
                              llvm::map_to_vector(places, [&](int place) { return sums[place]; }));
          for (const int i : llvm::seq(4)) sums[places[i]] = product[i];
        }
      }
    }
    return sums;
  }

  // Those of a thread's rows, or columns, at a point of the depth. The stages leave them no shared memory.
  llvm::SmallVector<Lanes> load_steps(llvm::ArrayRef<Lanes> point) {
    const Share& share = dot_.getScalesRight() ? columns_ : rows_;
    const DotOperand steps = matrix_of(dot_.getSteps());
    const Lanes count = block_.lowered(steps.count);
    const Lanes offset = block_.offset_of(steps.offset, point, steps.depth_strides);
    TileLowering& lowering = block_.lowering;
    return llvm::map_to_vector(llvm::seq(share.count), [&](int i) {
      const Lanes index = to_integer(share.first() + share.distance(i), 64);
      const Value address = lowering.advance(lowering.scalar(steps.buffer), sum_type(),
                                             (offset + index * block_.lowered(steps.stride)).value());
      return index.with(lowering.load_if((index < count).value(), sum_type(), address));
    });
  }

  // Adds a slice's integer sums times their steps. Converting integers is slow on sm_80, but these stay below 2^22, so
  // if they start from the bits of a float whose last place is 1, they end as that float plus the sum.
  Registers multiply_levels(Value stage, llvm::ArrayRef<Lanes> point, Registers sums) {
    const llvm::SmallVector<Lanes> steps = load_steps(point);
    const Lanes shift = steps[0].constant(rounding_shift(steps[0]));
    const Registers shifted = multiply_matrices(stage, Registers(sums.size(), to_bits(shift).value()));
    for (const int row : llvm::seq(rows_.count)) {
      for (const int column : llvm::seq(columns_.count)) {
        const int place = sum_number(row, column);
        const Lanes levels = from_bits(shift.with(shifted[place])) - shift;
        sums[place] =
            multiply_add(levels, steps[dot_.getScalesRight() ? column : row], shift.with(sums[place])).value();
      }
    }
    return sums;
  }

  // A thread's share of an operand at each of `terms` depths in turn, in the type of the sums.
  Registers load_elements(const StagedOperand& operand, const Share& share, Value stage, Lanes depth, int terms) {
    const int depth_run = operand.runs_along_depth() ? terms : 1;
    const auto type = mlir::VectorType::get({std::max(share.run, depth_run)}, operand.element());
    const DType stored = operand.dtype() == DType::boolean ? DType::u8 : operand.dtype();
    Registers elements(static_cast<std::size_t>(share.count) * terms);
    for (int term = 0; term < terms; term += depth_run) {
      for (int i = 0; i < share.count; i += share.run) {
        const Value address = operand.address(stage, share.first(), share.distance(i), depth + term);
        const Value run = block_.lowering.load_if({}, type, address, type.getNumElements() * size_of(stored));
        for (const int j : llvm::seq(static_cast<int>(type.getNumElements()))) {
          const Value element = block_.lowering.apply({ScalarOp::cast, stored, operand.dtype()},
                                                      mlir::vector::ExtractOp::create(b_, run, j).getResult());
          elements[term * share.count + i + (depth_run > 1 ? j * share.count : j)] =
              block_.lowering.apply({ScalarOp::cast, operand.dtype(), dtype_}, element);
        }
      }
    }
    return elements;
  }

  Registers multiply_elements(Value stage, const Registers& before) {
    const int terms = std::min(read_length(left_), read_length(right_));
    return block_.repeat(block_.thread.constant(depth_), terms, before, [&](Lanes depth, Registers sums) {
      const Registers left = load_elements(left_, rows_, stage, depth, terms);
      const Registers right = load_elements(right_, columns_, stage, depth, terms);
      for (const int term : llvm::seq(terms)) {
        for (const int row : llvm::seq(rows_.count)) {
          for (const int column : llvm::seq(columns_.count)) {
            const Lanes x = depth.with(left[term * rows_.count + row]);
            const Lanes y = depth.with(right[term * columns_.count + column]);
            Value& sum = sums[sum_number(row, column)];
            sum = (is_float(dtype_) ? multiply_add(x, y, x.with(sum)) : x * y + x.with(sum)).value();
          }
        }
      }
      return sums;
    });
  }

  // Each row of warps in turn leaves its sums where the stages were, and all threads run the region on them. The next
  // task begins with a barrier.
  void hand_over(const Registers& sums) {
    block_.repeat(block_.thread.constant(warp_rows * half_rows()), half_rows(), [&](Lanes half) {
      mlir::gpu::BarrierOp::create(b_);
      block_.when(rows_.warp_start == half, [&] { store_sums(sums); });
      mlir::gpu::BarrierOp::create(b_);
      block_.lowering.bind(dot_.getBody()->getArgument(0), to_integer(half, 64).value());
      block_.lowering.bind(dot_.getBody()->getArgument(1), block_.shared);
      block_.lowering.lower(*dot_.getBody());
    });
  }

  void store_sums(llvm::ArrayRef<Value> sums) {
    const int pitch = dot_.pitch();
    const int bytes = static_cast<int>(size_of(dtype_));
    const Lanes offset = rows_.lane * (rows_.run * pitch) + columns_.first();
    const Value first = block_.bytes_after(block_.shared, offset * bytes);
    for (const int row : llvm::seq(rows_.count)) {
      for (int column = 0; column < columns_.count; column += columns_.run) {
        const Value run = mlir::vector::FromElementsOp::create(b_, mlir::VectorType::get(columns_.run, sum_type()),
                                                               sums.slice(sum_number(row, column), columns_.run));
        const Value address =
            block_.bytes_after(first, (rows_.distance(row) * pitch + columns_.distance(column)) * bytes);
        block_.lowering.store_if({}, run, address, std::min<int>(columns_.run * bytes, widest_access_bytes));
      }
    }
  }

  const ThreadBlock& block_;
  mlir::ImplicitLocOpBuilder& b_;
  tile::BlockDotOp dot_;
  DType dtype_;  // of the sums
  bool has_matrices_;
  int depth_;  // of a slice
  StagedOperand left_;
  StagedOperand right_;
  DepthSteps steps_;
  Share rows_;
  Share columns_;
};

}  // namespace

std::int64_t lower_block_dot(const ThreadBlock& block, tile::BlockDotOp dot) { return BlockDot(block, dot).lower(); }

}  // namespace axle::lower
