// CPUs multiply and add two bf16 or four i8 in each 32-bit lane at once. Seen as such words, a narrow dot is an
// ordinary one of 4-byte elements that is half or a quarter as deep, and nothing but its multiply-add differs.
#include "lower/fusion/fusion.h"
#include "lower/fusion/weights.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Value;

constexpr std::int64_t word_bytes = 4;
constexpr std::int64_t least_depth = 16;
// With fewer, a dot never reaches the tensor cores of a GPU.
constexpr std::int64_t least_rows = 16;
// Packing an operand at each call pays only if each element is used this often.
constexpr std::int64_t many_uses = 128;

// The input of a cast from this type, or null.
Value before_cast(Value x, DType from) {
  ir::MapOp cast = match_map(x, ScalarOp::cast);
  return cast && ir::type_of(cast.getInputs()[0]).dtype == from ? cast.getInputs()[0] : nullptr;
}

// An operand that is i8 levels times a step for each block of its depth.
struct Blocks {
  Value levels;
  Value steps;
  mlir::ArrayAttr parts;
};

class Packer {
 public:
  Packer(ir::DotOp dot, Weights& weights)
      : dot_(dot),
        weights_(weights),
        builder_(dot),
        b_(builder_, dot),
        depth_(ir::dims_named(ir::type_of(dot.getLeft()), dot.getAxes()).front()) {}

  void pack_plain() {
    const DType dtype = ir::type_of(dot_.getLeft()).dtype;
    if ((dtype != DType::bf16 && dtype != DType::i8) ||
        ir::type_of(dot_).dtype != (dtype == DType::i8 ? DType::i32 : DType::f32) || !fills_words(depth_, dtype)) {
      return;
    }
    Value left = dot_.getLeft();
    Value right = dot_.getRight();
    Value words = weight_in_words(right, left);
    if (!words) {
      std::swap(left, right);
      words = weight_in_words(right, left);
    }
    if (!words && std::min(uses_of(left, right), uses_of(right, left)) < many_uses) return;
    Value sum = b_.create<ir::WordDotOp>(dot_.getType(), mlir::ValueRange{pack(left), words ? words : pack(right)},
                                         dot_.getAxes());
    if (dtype == DType::i8) sum = b_.map(ScalarOp::subtract, {sum, b_.broadcast_like(excess_of(left), sum)});
    dot_.replaceAllUsesWith(sum);
  }

  void pack_in_blocks(bool is_gpu) {
    const Value matrix = before_cast(dot_.getRight(), DType::i8);
    const auto [levels, steps, parts] = matrix ? blocks_of(dot_.getLeft()) : Blocks{};
    if (!levels || ir::names_in(parts).size() != 2 || ir::names_in(parts)[1] != depth_.name) return;
    const std::vector<Dim> cut = ir::dims_named(ir::type_of(levels), parts);
    if (is_gpu) return keep_levels({levels, steps, parts}, matrix, cut);
    const Value words = fills_words(cut[1], DType::i8) ? weight_in_words(matrix, dot_.getLeft()) : nullptr;
    if (!words) return;
    std::vector<Dim> dims = ir::dims_not_in(ir::type_of(words), {DType::i32, cut});
    dims.insert(dims.end(), {cut[0], {depth_.name, cut[1].size() / word_bytes}});
    const Value right = b_.create<ir::SplitOp>(b_.type(DType::i32, dims), words, depth_.name, parts);
    dot_.replaceAllUsesWith(b_.create<ir::WordDotOp>(
        dot_.getType(), mlir::ValueRange{pack(levels), right, excess_of(levels), steps}, parts));
  }

 private:
  // Tensor cores read the levels and the steps from memory, so their product must not be stored instead.
  void keep_levels(const Blocks& blocks, Value matrix, const std::vector<Dim>& cut) {
    if (ir::type_of(dot_).dtype != DType::f32 || !fills_words(cut[1], DType::i8) ||
        ir::type_of(matrix).find(cut[0].name) != nullptr || uses_of(matrix, dot_.getLeft()) < least_rows) {
      return;
    }
    for (const Value part : {blocks.levels, blocks.steps}) {
      if (auto map = part.getDefiningOp<ir::MapOp>()) map->setAttr(ir::kept_attribute, builder_.getUnitAttr());
    }
    std::vector<Dim> dims = ir::dims_not_in(ir::type_of(matrix), {DType::i8, cut});
    llvm::append_range(dims, cut);
    const Value right = b_.create<ir::SplitOp>(b_.type(DType::i8, dims), matrix, depth_.name, blocks.parts);
    dot_.replaceAllUsesWith(
        b_.create<ir::WordDotOp>(dot_.getType(), mlir::ValueRange{blocks.levels, right, blocks.steps}, blocks.parts));
  }

  static bool fills_words(const Dim& dim, DType dtype) {
    return dim.extent.is_static() && dim.size() >= least_depth && dim.size() * size_of(dtype) % word_bytes == 0;
  }

  static std::int64_t uses_of(Value operand, Value other) {
    return TensorType{DType::u8, ir::dims_not_in(ir::type_of(other), ir::type_of(operand))}.element_count().bound();
  }

  Blocks blocks_of(Value x) {
    if (auto gather = x.getDefiningOp<ir::GatherOp>(); gather && gather.getAxis() != depth_.name) {
      const auto [levels, steps, parts] = blocks_of(gather.getTable());
      const auto clashes = [&](const Dim& dim) { return llvm::is_contained(ir::names_in(parts), dim.name); };
      if (!levels || llvm::any_of(ir::type_of(gather.getIds()).dims, clashes)) return {};
      return {b_.gather(levels, gather.getIds(), gather.getAxis()), b_.gather(steps, gather.getIds(), gather.getAxis()),
              parts};
    }
    auto merge = x.getDefiningOp<ir::MergeOp>();
    ir::MapOp product =
        merge && merge.getAxis() == depth_.name ? match_map(merge.getInput(), ScalarOp::multiply) : nullptr;
    const Value steps = product ? without_broadcast(product.getInputs()[1]) : nullptr;
    const bool has_one_for_each_block = steps &&
                                        ir::dims_not_in(ir::type_of(product), ir::type_of(steps)).size() == 1 &&
                                        ir::type_of(steps).find(depth_.name) == nullptr;
    return has_one_for_each_block ? Blocks{before_cast(product.getInputs()[0], DType::i8), steps, merge.getParts()}
                                  : Blocks{};
  }

  // Null unless the operand is a matrix that the runtime can pack so.
  Value weight_in_words(Value operand, Value other) {
    std::vector<Dim> axes = {depth_};
    ir::ParamOp param = param_behind(operand, axes);
    if (!param || ir::type_of(param).dtype != ir::type_of(operand).dtype ||
        !weights_.pack(operand, other, /*in_words=*/true))
      return nullptr;
    return b_.rename_like(
        b_.create<ir::ParamOp>(in_words(param, axes.front().name, /*moves_axis=*/false), param.getName()), operand);
  }

  ir::NamedType in_words(Value x, const std::string& axis, bool moves_axis) const {
    std::vector<Dim> dims = ir::type_of(x).dims;
    const auto dim = std::ranges::find(dims, axis, &Dim::name);
    dim->extent = dim->size() * size_of(ir::type_of(x).dtype) / word_bytes;
    if (moves_axis) std::rotate(dim, dim + 1, dims.end());
    return b_.type(DType::i32, dims);
  }

  Value pack(Value x) { return b_.create<ir::PackOp>(in_words(x, depth_.name, /*moves_axis=*/true), x); }

  // What the 128 that is added to the right operand's bytes adds to a sum.
  Value excess_of(Value levels) {
    const Value total = b_.reduce_to(Reduction::sum, b_.cast(levels, DType::i32),
                                     ir::dims_not_in(ir::type_of(levels), {DType::i32, {depth_}}));
    return b_.map(ScalarOp::multiply, {total, b_.full_like(total, 128)});
  }

  ir::DotOp dot_;
  Weights& weights_;
  mlir::OpBuilder builder_;
  TensorBuilder b_;
  Dim depth_;
};

}  // namespace

void pack_words(mlir::ModuleOp module, Program& program) {
  const bool is_gpu = program.get().target != AXLE_CPU;
  llvm::DenseSet<mlir::Operation*> stored_anyway;
  module.walk([&](ir::OutputOp output) { stored_anyway.insert(dot_behind(output->getOperand(0))); });
  // These run inside their reductions or in strips, so as never to be stored.
  llvm::DenseSet<mlir::Operation*> scores;
  module.walk([&](mlir::Operation* op) {
    if (mlir::isa<ir::ExpSumOp, ir::ExpDotOp>(op)) {
      const ir::DotOp dot = dot_behind(op->getOperand(0));
      if (mlir::isa<ir::ExpDotOp>(op) || !stored_anyway.contains(dot)) scores.insert(dot);
    }
    if (!mlir::isa<ir::DotOp>(op)) return;
    for (const Value operand : op->getOperands()) {
      if (const ir::DotOp before = dot_behind(operand); before && before != op && scores.contains(before))
        scores.insert(op);
    }
  });
  Weights weights(module, program);
  module.walk([&](ir::DotOp dot) {
    if (dot.getAxes().size() != 1 || dot.getSkipsZeros() || scores.contains(dot)) return;
    Packer packer(dot, weights);
    if (ir::type_of(dot.getLeft()).dtype == DType::f32) return packer.pack_in_blocks(is_gpu);
    if (!is_gpu) packer.pack_plain();
  });
}

}  // namespace axle::lower
