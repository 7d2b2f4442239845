#include "lower/cuda/warp_groups.h"

#include <format>

#include <axle/abi.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lower/cuda/cuda.h"
#include "lower/cuda/warp_matrices.h"

// NOLINTBEGIN(bugprone-integer-division): Lanes takes whole numbers as doubles too.
namespace axle::lower {
namespace {

using lanes::Lanes;
using mlir::Value;

constexpr int side = AXLE_BOX_SIDE;

// Where wgmma finds 16 terms of an operand.
struct Descriptor {
  // The terms start at `depth`, along the slice's lines if `sums_along_lines`, and else across them.
  Descriptor(const Slice& slice, Lanes stage, bool sums_along_lines, int depth) : is_transposed(!sums_along_lines) {
    constexpr double swizzles_lines = 1 << 30;
    constexpr int unit = 16;
    const int box_row = slice.lines * line_bytes;
    const int offset = sums_along_lines ? depth / side * box_row + depth % side * 2 : depth * line_bytes;
    // The high word has the distance between each eight lines and the next, and the low one that between boxes.
    const Lanes low = stage % (1 << 18) / unit + ((slice.start + offset) / unit + (box_row / unit << 16));
    const Lanes high = low.constant(swizzles_lines + matrix_side * line_bytes / unit);
    bits = (to_integer(high, 64) << 32 | to_integer(low, 64)).value();
  }

  Value bits;
  bool is_transposed;
};

std::string operand_list(std::size_t first, std::size_t count) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += std::format("{}${}", i == 0 ? "{" : ", ", first + i);
  return text + "}";
}

// The instructions run while the threads go on. All that touches their registers passes through `pin` or `wait`, which
// keeps LLVM from moving it in between.
class GroupProducts {
 public:
  GroupProducts(const ThreadBlock& block, DType dtype) : block_(block), dtype_(dtype) {}

  Registers pin(const Registers& values) const { return through("", values); }
  void begin() const { block_.ptx("wgmma.fence.sync.aligned;"); }
  void commit() const { block_.ptx("wgmma.commit_group.sync.aligned;"); }
  Registers wait(int groups_left, const Registers& sums = {}) const {
    return through(std::format("wgmma.wait_group.sync.aligned {};", groups_left), sums);
  }

  // 64 rows times `columns`. `left` is four words or a descriptor's bits, and `sums` are empty if they start here.
  Registers multiply(llvm::ArrayRef<Value> left, bool is_left_transposed, const Descriptor& right, int columns,
                     llvm::ArrayRef<Value> sums) const {
    const std::size_t count = columns / 2;
    const bool is_shared = left.size() == 1;
    const std::string text =
        std::format("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, ${4}, {5:d}, 1, 1, {6}{7:d};",
                    columns, name_of(dtype_), operand_list(0, count),
                    is_shared ? std::format("${}", count) : operand_list(count, 4), count + left.size(), !sums.empty(),
                    !is_shared           ? ""
                    : is_left_transposed ? "1, "
                                         : "0, ",
                    right.is_transposed);
    Registers inputs(left);
    inputs.push_back(right.bits);
    return block_.ptx(text, inputs, llvm::SmallVector<mlir::Type>(count, block_.thread.builder().getF32Type()), sums);
  }

 private:
  Registers through(const std::string& text, const Registers& values) const {
    return block_.ptx(text, {}, mlir::ValueRange(values).getTypes(), values);
  }

  const ThreadBlock& block_;
  DType dtype_;
};

// A warp group has one or two bands of 64 rows, and all the columns.
class GroupDot {
 public:
  GroupDot(const ThreadBlock& block, StageRing& ring, tile::GroupDotOp dot)
      : block_(block),
        ring_(ring),
        dot_(dot),
        products_(block, tile::dtype_of(dot.getLeft())),
        columns_(static_cast<int>(matrix_of(dot.getRight()).getWidth())),
        bands_(static_cast<int>(matrix_of(dot.getLeft()).getWidth()) / side / (block.threads / group_threads)) {}

  Registers sum(Lanes steps) {
    const int restart = static_cast<int>(dot_.getRestart()) / side;
    if (restart == 0) return sum_slices(steps, /*is_last=*/true);
    const Registers sums = block_.repeat(steps, restart, zeros(), [&](Lanes first, Registers totals) {
      for (auto [total, part] : llvm::zip_equal(totals, sum_slices(at_most(steps - first, restart), /*is_last=*/false)))
        total = (first.with(total) + first.with(part)).value();
      return totals;
    });
    ring_.pass_turn();
    return sums;
  }

  // The warp's memory holds a piece in rows of 256 bytes, with runs of 4 floats permuted to spread them over the banks.
  void hand_over(const Registers& sums, Lanes team, llvm::function_ref<void()> lower_region) {
    const Lanes warp = block_.thread / warp_threads;
    const Value memory = block_.bytes_after(
        block_.shared, (team * (block_.threads / static_cast<int>(warp_threads)) + warp) * piece_bytes_of_warp);
    // The permutation repeats, so most of the rows `further` down can be a constant in the instruction.
    const auto place = [&](Lanes first_row, int further, Lanes column) {
      const Lanes row = first_row + further % 4;
      const Value near = block_.bytes_after(memory, (row * side + (column ^ (row % 4 * 8) ^ (column / 32 * 4))) * 4);
      return block_.bytes_after(near, (further - further % 4) * side * 4);
    };
    const int across = columns_ / side;
    block_.repeat(warp.constant(bands_ * across), 1, [&](Lanes piece) {
      for (const int i : llvm::seq(bands_ * across))
        block_.when(piece == i, [&] { store_piece(llvm::ArrayRef(sums).slice(i * side / 2, side / 2), place); });
      block_.ptx("bar.warp.sync -1;");
      load_piece(place);
      block_.ptx("bar.warp.sync -1;");
      const Lanes row = (warp / 4 * bands_ + piece / across) * side + warp % 4 * fragment_side;
      block_.lowering.bind(dot_.getBody()->getArgument(0), to_integer(row, 64).value());
      block_.lowering.bind(dot_.getBody()->getArgument(1), to_integer(piece % across * side, 64).value());
      lower_region();
    });
  }

 private:
  using Place = llvm::function_ref<Value(Lanes, int, Lanes)>;

  Registers zeros() const {
    mlir::ImplicitLocOpBuilder& b = block_.thread.builder();
    return Registers(bands_ * columns_ / 2, mlir::arith::ConstantOp::create(b, b.getF32FloatAttr(0)));
  }

  // The products of one slice start before those of the last have ended, so each stage is released a step late.
  Registers sum_slices(Lanes steps, bool is_last) {
    const Slice& left = ring_.slice(0);
    const Slice& right = ring_.slice(1);
    const Lanes first_band = block_.uniform(block_.thread / group_threads * bands_);
    Registers all = block_.repeat(steps, 1, products_.pin(zeros()), [&](Lanes step, Registers sums) {
      const Lanes stage = ring_.take();
      products_.begin();
      for (int depth = 0; depth < side; depth += fragment_side) {
        for (const int band : llvm::seq(bands_)) {
          const Descriptor rows(left, stage + (first_band + band) * (side * line_bytes), left.runs_along_depth, depth);
          const auto own = llvm::MutableArrayRef(sums).slice(band * columns_ / 2, columns_ / 2);
          llvm::copy(products_.multiply(rows.bits, rows.is_transposed, {right, stage, right.runs_along_depth, depth},
                                        columns_, own),
                     own.begin());
        }
      }
      products_.commit();
      products_.wait(1);
      block_.when(step > 0, [&] { ring_.release(1); });
      return sums;
    });
    if (is_last) ring_.pass_turn();
    all = products_.wait(0, all);
    block_.when(steps > 0, [&] { ring_.release(0); });
    return all;
  }

  void store_piece(llvm::ArrayRef<Value> sums, Place place) {
    const Lanes lane = block_.thread % warp_threads;
    const auto type = mlir::VectorType::get(2, sums[0].getType());
    for (int i = 0; i < side / 2; i += 2) {
      block_.lowering.store_if({}, mlir::vector::FromElementsOp::create(lane.builder(), type, sums.slice(i, 2)),
                               place(lane / 4, i / 2 % 2 * matrix_side, lane % 4 * 2 + i / 4 * matrix_side), 8);
    }
  }

  void load_piece(Place place) {
    const Value piece = dot_.getBody()->getArgument(2);
    const llvm::ArrayRef<tile::TileDim> dims = tile::dims_of(piece);
    const int run = static_cast<int>(std::ranges::find(dims, tile::TileDim::Kind::lanes, &tile::TileDim::kind)->size);
    const Lanes lane = block_.thread % warp_threads;
    const int row_threads = side / run;
    const auto type = mlir::VectorType::get(4, lane.builder().getF32Type());
    Registers runs;
    for (int row = 0; row < fragment_side; row += static_cast<int>(warp_threads) / row_threads) {
      const auto four = [&](int column) {
        return block_.lowering.load_if({}, type, place(lane / row_threads, row, lane % row_threads * run + column),
                                       widest_access_bytes);
      };
      runs.push_back(four(0));
      if (run == 8)
        runs.back() = mlir::vector::ShuffleOp::create(lane.builder(), runs.back(), four(4),
                                                      llvm::to_vector(llvm::seq<std::int64_t>(run)));
    }
    block_.lowering.bind_all(piece, runs);
  }

  const ThreadBlock& block_;
  StageRing& ring_;
  tile::GroupDotOp dot_;
  GroupProducts products_;
  int columns_;
  int bands_;
};

// While one warp group waits for its products, the others have the multiprocessor for their softmax.
class LoopOfGroups final : public StagedLoop {
 public:
  LoopOfGroups(const ThreadBlock& block, StageRing& ring, tile::StagedLoopOp loop)
      : block_(block), ring_(ring), loop_(loop), stage_(block.thread) {}

  std::int64_t shared_bytes() const override { return 0; }

  void lower() override {
    const Registers before = block_.lowering.registers_of(loop_.getCarries());
    const Lanes steps = block_.uniform(to_integer(step_count(block_, loop_), 32));
    const Registers after = block_.repeat(steps, 1, before, [&](Lanes step, const Registers& carries) {
      stage_ = ring_.take();
      Registers next = lower_step(block_, loop_, to_integer(step, 64), carries);
      ring_.release(0);
      return next;
    });
    block_.lowering.bind_all(loop_.getResults(), after);
  }

  // Dots in a row that give scores run together.
  void lower(tile::SliceDotOp first) override {
    const auto joins = [](mlir::Operation* op) {
      auto dot = mlir::dyn_cast_or_null<tile::SliceDotOp>(op);
      return dot && dot.getAcross();
    };
    if (joins(first) && joins(first->getPrevNode())) return;
    const GroupProducts products(block_, tile::dtype_of(first.getSlice()));
    std::vector<Band> bands;
    prepare(products, first, bands);
    for (mlir::Operation* op = first->getNextNode(); joins(first) && joins(op); op = op->getNextNode())
      prepare(products, mlir::cast<tile::SliceDotOp>(op), bands);
    products.begin();
    for (Band& band : bands) {
      const Slice& slice = ring_.slice(matrix_number(band.dot));
      for (std::size_t word = 0; word < band.left.size(); word += 4) {
        const Descriptor right(slice, stage_, band.dot.getAcross() != slice.runs_along_depth,
                               static_cast<int>(word) * 4);
        band.sums = products.multiply(llvm::ArrayRef(band.left).slice(word, 4), false, right, band.columns, band.sums);
      }
    }
    products.commit();
    products.wait(0);
    for (const Band& band : bands) {
      Fragments result(block_, band.number == 0 ? tile::SliceDotOp(band.dot).getSum() : Value(band.dot->getResult(0)));
      result.set_sums(band.number, products.pin(band.sums));
      result.bind(band.dot->getResult(0));
    }
  }

 private:
  struct Band {
    tile::SliceDotOp dot;
    int number;
    int columns;
    Registers left;
    Registers sums;
  };

  static bool is_zero(Value tile) {
    auto spread = tile.getDefiningOp<tile::SpreadOp>();
    auto constant = spread ? spread.getInput().getDefiningOp<tile::ConstantOp>() : nullptr;
    return constant && mlir::cast<mlir::FloatAttr>(constant.getValue()).getValue().isZero();
  }

  void prepare(const GroupProducts& products, tile::SliceDotOp dot, std::vector<Band>& bands) const {
    const Fragments left(block_, dot.getLeft());
    const Fragments sums(block_, dot.getSum());
    for (const int band : llvm::seq(left.bands())) {
      Registers words;
      for (int depth = 0; depth < left.columns(); depth += fragment_side)
        llvm::append_range(words, left.operand(band, depth, tile::dtype_of(dot.getSlice())));
      // What the loop does not change is in its registers already.
      if (loop_->isAncestor(dot.getLeft().getDefiningOp())) words = products.pin(words);
      bands.push_back(
          {dot, band, sums.columns(), words, is_zero(dot.getSum()) ? Registers() : products.pin(sums.sums(band))});
    }
  }

  ThreadBlock block_;
  StageRing& ring_;
  tile::StagedLoopOp loop_;
  Lanes stage_;
};

}  // namespace

void lower_group_dot(const ThreadBlock& block, StageRing& ring, Lanes team, tile::GroupDotOp dot,
                     llvm::function_ref<void()> lower_region) {
  const Lanes steps = to_integer(DepthSteps(block, dot.getDepths(), side).count(), 32);
  GroupDot group(block, ring, dot);
  ring.in_turn(team, steps, [&] { group.hand_over(group.sum(steps), team, lower_region); });
}

std::unique_ptr<StagedLoop> loop_of_groups(const ThreadBlock& block, StageRing& ring, tile::StagedLoopOp loop) {
  return std::make_unique<LoopOfGroups>(block, ring, loop);
}

void fetch_for(const ThreadBlock& block, StageRing& ring, mlir::Operation* op) {
  if (auto loop = mlir::dyn_cast<tile::StagedLoopOp>(op)) {
    return block.repeat(block.uniform(to_integer(step_count(block, loop), 32)), 1, [&](Lanes step) {
      ring.fill(block, loop.getMatrices(), position_of(block, loop, to_integer(step, 64)));
    });
  }
  const DepthSteps steps(block, mlir::cast<tile::GroupDotOp>(op).getDepths(), side);
  block.repeat(steps.count(), 1,
               [&](Lanes step) { ring.fill(block, op->getOperands().take_front(2), steps.first_point(step)); });
}

}  // namespace axle::lower
// NOLINTEND(bugprone-integer-division)
