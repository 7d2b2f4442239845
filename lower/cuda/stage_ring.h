// A ring of stages in shared memory. One warp group fills it by TMA, as far ahead as it can, and the others multiply.
#pragma once

#include "lower/cuda/thread_block.h"

namespace axle::lower {

inline constexpr int group_threads = 128;
// A slice is cut into boxes whose lines have this many bytes. It lies as [boxes along a line][lines][one box's line].
inline constexpr int line_bytes = 128;

// The place of a tile.matrix in each stage.
struct Slice {
  tile::MatrixOp matrix;
  int start;
  int lines;
  int length;  // of a line, in elements
  bool runs_along_depth;
};

class StageRing {
 public:
  // `user` is the kernel's tile.group_dot or tile.staged_loop. The ring leaves `spare_bytes` of shared memory after it.
  // `block` has all the kernel's threads, and `has_maps` and `maps` are its last two parameters.
  StageRing(const ThreadBlock& block, tile::KernelOp kernel, mlir::Operation* user, int spare_bytes,
            mlir::Value has_maps, mlir::Value maps);

  int bytes() const;
  const Slice& slice(unsigned number) const { return slices_[number]; }

  // Writes the whole kernel around its two roles. Each is given the thread's number within its team, and the second the
  // number of the team.
  void divide(llvm::function_ref<void(lanes::Lanes)> produce,
              llvm::function_ref<void(lanes::Lanes, lanes::Lanes)> consume);

  // For the first role: fills the next stage with the slices from this point of the depth on.
  void fill(const ThreadBlock& producer, mlir::ValueRange matrices, llvm::ArrayRef<lanes::Lanes> point);

  // For the second. The shared address of the next stage, once it is full.
  lanes::Lanes take();
  // Each warp gives up the last stage that it took, or the one before.
  void release(int age);
  // Runs `body` if it is this team's turn, and else passes over as many stages as it would take.
  void in_turn(lanes::Lanes team, lanes::Lanes stages, llvm::function_ref<void()> body);
  // Within that, after the last take.
  void pass_turn();

 private:
  // A number that each thread keeps from one task to the next.
  class Counter {
   public:
    explicit Counter(const ThreadBlock& block);
    lanes::Lanes get() const;
    // Gives the value before.
    lanes::Lanes add(lanes::Operand amount) const;

   private:
    lanes::Lanes address_;
  };

  lanes::Lanes barrier(lanes::Lanes number) const { return base_ + stages_ * stage_bytes_ + number * 8; }
  lanes::Lanes full(lanes::Lanes count) const { return barrier(count % stages_); }
  lanes::Lanes empty(lanes::Lanes count) const { return barrier(count % stages_ + stages_); }
  lanes::Lanes turn(lanes::Lanes task) const { return barrier(task % teams_ + 2 * stages_); }
  lanes::Lanes lane() const;
  void wait(lanes::Lanes barrier, lanes::Lanes phase) const;
  void arrive(lanes::Lanes barrier) const;
  void join() const;
  void start_barriers() const;
  void for_each_box(const Slice& slice, llvm::ArrayRef<lanes::Lanes> corner,
                    llvm::function_ref<void(int, int, llvm::ArrayRef<lanes::Lanes>)> copy) const;
  void copy_by_tma(const Slice& slice, llvm::ArrayRef<lanes::Lanes> corner, lanes::Lanes count, bool is_shared) const;
  void copy_by_element(const Slice& slice, llvm::ArrayRef<lanes::Lanes> corner, lanes::Lanes count) const;
  mlir::Value map_of(const Slice& slice) const;

  const ThreadBlock& block_;
  int team_threads_;
  int teams_;
  int resident_;
  bool is_paired_;
  lanes::Lanes has_maps_;
  mlir::Value maps_;
  lanes::Lanes base_;
  Counter uses_;
  Counter tasks_;
  llvm::SmallVector<Slice> slices_;
  int stage_bytes_ = 0;
  int stages_ = 0;
  bool by_tma_ = false;  // which of its two versions the first role is being written in
};

}  // namespace axle::lower
