#include "lower/cuda/staged_loop.h"

#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

#include "lower/cuda/cuda.h"
#include "lower/cuda/staged_operand.h"
#include "lower/cuda/warp_matrices.h"

namespace axle::lower {
namespace {

using lanes::Lanes;
using mlir::Value;

// The warps multiply one of two stages while the other is on its way.
class LoopOfWarps final : public StagedLoop {
 public:
  LoopOfWarps(const ThreadBlock& block, tile::StagedLoopOp loop) : block_(block), loop_(loop) {
    for (const Value matrix : loop.getMatrices()) {
      operands_.emplace_back(block_, matrix_of(matrix), static_cast<int>(loop.getStep()), stage_bytes_, true);
      stage_bytes_ += operands_.back().bytes();
    }
  }

  std::int64_t shared_bytes() const override { return std::int64_t{2} * stage_bytes_; }

  // A barrier says both that this step's stage has arrived for every thread, and that all are done with the other.
  void lower() override {
    mlir::ImplicitLocOpBuilder& b = block_.thread.builder();
    const Lanes steps = step_count(block_, loop_);
    const Registers before = block_.lowering.registers_of(loop_.getCarries());
    fetch(steps.constant(0), steps);
    const Registers after = block_.repeat(steps, 1, before, [&](Lanes step, const Registers& carries) {
      mlir::NVVM::CpAsyncWaitGroupOp::create(b, 0);
      mlir::gpu::BarrierOp::create(b);
      fetch(step + 1, steps);
      stage_ = stage_of(step);
      return lower_step(block_, loop_, step, carries);
    });
    mlir::gpu::BarrierOp::create(b);
    block_.lowering.bind_all(loop_.getResults(), after);
  }

  void lower(tile::SliceDotOp dot) override {
    const StagedOperand& operand = operands_[matrix_number(dot)];
    const Fragments left(block_, dot.getLeft());
    Fragments result(block_, dot.getSum());
    auto sums = llvm::map_to_vector(llvm::seq(left.bands()), [&](int band) { return result.sums(band); });
    for (int depth = 0; depth < left.columns(); depth += fragment_side) {
      const auto words = llvm::map_to_vector(llvm::seq(left.bands()),
                                             [&](int band) { return left.operand(band, depth, operand.dtype()); });
      for (int column = 0; column < result.columns(); column += fragment_side) {
        const Registers right = load_right(operand, dot.getAcross(), column, depth);
        for (const int band : llvm::seq(left.bands())) {
          for (const int half : {0, 1}) {
            const auto four = llvm::MutableArrayRef(sums[band]).slice(column / 2 + 4 * half, 4);
            llvm::copy(multiply_square(block_, operand.dtype(), words[band], {right[half], right[half + 2]}, four),
                       four.begin());
          }
        }
      }
    }
    for (const int band : llvm::seq(left.bands())) result.set_sums(band, sums[band]);
    result.bind(dot);
  }

 private:
  Value stage_of(Lanes step) const {
    return block_.bytes_after(block_.shared, to_integer(step, 32) % 2 * stage_bytes_);
  }

  void fetch(Lanes step, Lanes steps) {
    block_.when(step < steps, [&] {
      const Lanes position = position_of(block_, loop_, step);
      const Lanes count = at_most(block_.lowered(loop_.getDepth()) - position, static_cast<double>(loop_.getStep()));
      for (const StagedOperand& operand : operands_) operand.fetch(stage_of(step), position, to_integer(count, 32));
    });
    mlir::NVVM::CpAsyncCommitGroupOp::create(block_.thread.builder());
  }

  // The second and the fourth register are eight columns further, and the last two are the deeper half.
  Registers load_right(const StagedOperand& operand, bool sums_across, int column, int depth) const {
    const Lanes matrix = block_.thread % warp_threads / matrix_side;
    const Lanes line = block_.thread % matrix_side;
    const bool is_transposed = sums_across == operand.runs_along_depth();
    Lanes columns = matrix % 2 * matrix_side + column;
    Lanes terms = matrix / 2 * matrix_side + depth;
    (is_transposed ? terms : columns) = (is_transposed ? terms : columns) + line;
    const Value address =
        sums_across ? operand.address(stage_, terms, 0, columns) : operand.address(stage_, columns, 0, terms);
    return load_square(block_, address, is_transposed);
  }

  ThreadBlock block_;
  tile::StagedLoopOp loop_;
  llvm::SmallVector<StagedOperand, 3> operands_;
  int stage_bytes_ = 0;
  Value stage_;
};

}  // namespace

std::unique_ptr<StagedLoop> loop_of_warps(const ThreadBlock& block, tile::StagedLoopOp loop) {
  return std::make_unique<LoopOfWarps>(block, loop);
}

Lanes position_of(const ThreadBlock& block, tile::StagedLoopOp loop, Lanes step) {
  return block.lowered(loop.getBegin()) + step * static_cast<double>(loop.getStep());
}

Lanes step_count(const ThreadBlock& block, tile::StagedLoopOp loop) {
  const auto step = static_cast<double>(loop.getStep());
  return (at_least(block.lowered(loop.getEnd()) - block.lowered(loop.getBegin()), 0) + (step - 1)) / step;
}

Registers lower_step(const ThreadBlock& block, tile::StagedLoopOp loop, Lanes step, const Registers& carries) {
  mlir::Block& body = *loop.getBody();
  block.lowering.bind(body.getArgument(0), position_of(block, loop, step).value());
  block.lowering.bind_all(body.getArguments().take_back(loop.getNumResults()), carries);
  block.lowering.lower(body);
  return block.lowering.registers_of(body.back().getOperands());
}

}  // namespace axle::lower
