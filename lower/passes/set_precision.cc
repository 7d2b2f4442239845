// Spells a precision with ordinary ops, so every target and the reference round at the same places.
#include <llvm/ADT/StringSet.h>

#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Value;

// Large models have a few channels with huge activations, which would leave no levels for the rest. So past this depth
// activations have a scale for each block, and a matrix with this many rows is centred and evened out by column.
constexpr std::int64_t shallow = 256;
constexpr std::int64_t largest_block = 64;
constexpr std::int64_t least_block = 16;
// Of a dot that a GPU runs in tiles.
constexpr std::int64_t least_fat_side = 16;

std::vector<Dim> summed_by(ir::DotOp dot) { return ir::dims_named(ir::type_of(dot.getLeft()), dot.getAxes()); }

class Matrices {
 public:
  explicit Matrices(mlir::ModuleOp module) {
    for (ir::WeightOp weight : module.getOps<ir::WeightOp>()) {
      const TensorType type = weight.getType().getValue();
      names_.insert(weight.getName());
      if (!weight.getState() && type.dims.size() >= 2 && is_float(type.dtype) && type.dtype != DType::f64)
        read_only[weight.getName()] = weight;
    }
    module.walk([&](ir::UpdateOp update) { read_only.erase(update.getName()); });
  }

  bool is_taken(const llvm::Twine& name) const { return names_.contains(name.str()); }

  llvm::StringMap<ir::WeightOp> read_only;

 private:
  llvm::StringSet<> names_;
};

// Gives the param the type of its weight, and its users what `restore` makes of that.
void retype(ir::ParamOp param, ir::NamedType type, llvm::function_ref<Value(TensorBuilder&, Value)> restore) {
  mlir::OpBuilder builder(param);
  TensorBuilder b(builder, param);
  const Value restored = restore(b, b.create<ir::ParamOp>(type, param.getName()));
  param.replaceAllUsesWith(b.cast(restored, ir::type_of(param).dtype));
  param.erase();
}

// A GPU rounds an operand where it is made, before any views of it, and stores only that if tiles will read it.
Value round_early(Value x, DType narrow, bool is_stored) {
  mlir::Operation* op = x.getDefiningOp();
  if (match_map(x, ScalarOp::cast) && ir::type_of(op->getOperand(0)).dtype == narrow) return op->getOperand(0);
  auto gather = mlir::dyn_cast<ir::GatherOp>(op);
  const bool is_view = mlir::isa<ir::RenameOp, ir::OrderOp, ir::BroadcastOp, ir::SplitOp, ir::MergeOp>(op);
  // A part of a layer's result is taken for one of several that dots read, such as queries, keys and values.
  const bool is_part = (mlir::isa<ir::SliceOp>(op) || (gather && integer_everywhere(gather.getIds()))) &&
                       dot_behind(behind_views(op->getOperand(0))->getResult(0));
  mlir::OpBuilder builder(op);
  TensorBuilder b(builder, op->getNextNode(), op->getLoc());
  if (is_view || is_part) {
    mlir::Operation* view = builder.clone(*op);
    view->setOperand(0, round_early(op->getOperand(0), narrow, is_stored));
    view->getResult(0).setType(b.type(narrow, ir::type_of(x).dims));
    return view->getResult(0);
  }
  if (mlir::isa<ir::ConcatOp>(op)) {
    mlir::Operation* joined = builder.clone(*op);
    for (mlir::OpOperand& part : joined->getOpOperands())
      part.set(round_early(part.get(), narrow, /*is_stored=*/false));
    joined->getResult(0).setType(b.type(narrow, ir::type_of(x).dims));
    return joined->getResult(0);
  }
  // Another dot may have had it rounded already.
  auto known = mlir::dyn_cast<ir::MapOp>(op->getNextNode());
  const bool is_known =
      known && known.getKind() == ScalarOp::cast && known.getInputs()[0] == x && ir::type_of(known).dtype == narrow;
  const Value rounded = is_known ? known.getResult() : b.cast(x, narrow);
  if (is_stored && !mlir::isa<ir::FullOp>(op))
    rounded.getDefiningOp()->setAttr(ir::kept_attribute, builder.getUnitAttr());
  return rounded;
}

bool is_fat(ir::DotOp dot) {
  const auto own = [](Value x, Value other) {
    return TensorType{DType::u8, ir::dims_not_in(ir::type_of(x), ir::type_of(other))}.element_count().bound();
  };
  return std::min(own(dot.getLeft(), dot.getRight()), own(dot.getRight(), dot.getLeft())) >= least_fat_side;
}

// The gradient of a bias sums an operand of its matrix's gradient along the same axes, and takes it rounded too.
void share_with_sums(Value wide, Value rounded, ir::DotOp dot) {
  for (mlir::Operation* user : llvm::to_vector(wide.getUsers())) {
    auto sum = mlir::dyn_cast<ir::ReduceOp>(user);
    if (!sum || sum.getKind() != Reduction::sum || !std::ranges::is_permutation(sum.getAxes(), dot.getAxes()) ||
        match_map(wide, ScalarOp::exp) || sum->getBlock() != rounded.getParentBlock() ||
        !rounded.getDefiningOp()->isBeforeInBlock(sum)) {
      continue;
    }
    mlir::OpBuilder builder(sum);
    sum.getInputMutable().assign(TensorBuilder(builder, sum).cast(rounded, DType::f32));
  }
}

// The slope of an activation is kept for a product that the gradient of the dot before it will round anyway.
void narrow_slopes(mlir::ModuleOp module) {
  module.walk([](ir::MapOp slope) {
    const ir::DotOp dot = slope->hasAttr(ir::kept_attribute) ? dot_behind(slope) : nullptr;
    if (!dot || ir::type_of(slope).dtype != DType::f32 || has_batch_axes(dot) || !is_fat(dot)) return;
    mlir::OpBuilder builder(slope);
    TensorBuilder b(builder, slope->getNextNode(), slope.getLoc());
    const Value rounded = b.cast(slope, DType::bf16);
    rounded.getDefiningOp()->setAttr(ir::kept_attribute, slope->removeAttr(ir::kept_attribute));
    slope.getResult().replaceAllUsesExcept(b.cast(rounded, DType::f32), rounded.getDefiningOp());
  });
}

void narrow_floats(mlir::ModuleOp module, DType narrow, bool is_gpu) {
  Matrices matrices(module);
  for (auto& [name, weight] : matrices.read_only) {
    const TensorType type = weight.getType().getValue();
    if (type.dtype == DType::f32) weight.setType(ir::NamedType::get(module.getContext(), {narrow, type.dims}));
  }
  module.walk([&](ir::ParamOp param) {
    if (ir::WeightOp weight = matrices.read_only.lookup(param.getName()))
      retype(param, weight.getType(), [](TensorBuilder&, Value stored) { return stored; });
  });
  module.walk([&](ir::DotOp dot) {
    if (ir::type_of(dot.getLeft()).dtype != DType::f32 || dot.getAxes().empty()) return;
    // On a CPU, attention's dots take little time beside those with weights, and they suffer most from rounding.
    if (!is_gpu && (dot.getSkipsZeros() || has_batch_axes(dot))) return;
    mlir::OpBuilder builder(dot);
    TensorBuilder b(builder, dot);
    for (mlir::OpOperand& operand : dot->getOpOperands()) {
      std::vector<Dim> none;
      ir::ParamOp param = param_behind(operand.get(), none);
      const bool is_stored_so = param && ir::type_of(param).dtype == narrow;
      const Value wide = operand.get();
      operand.set(is_stored_so ? b.rename_like(param, wide)
                  : is_gpu     ? round_early(wide, narrow, is_fat(dot))
                               : b.cast(wide, narrow));
      if (is_gpu && !is_stored_so && is_fat(dot) && !has_batch_axes(dot)) share_with_sums(wide, operand.get(), dot);
    }
  });
}

// A cache is state into which a function writes a part, and that a dot then reads.
void narrow_caches(mlir::ModuleOp module, DType narrow) {
  llvm::StringSet<> caches;
  module.walk([&](ir::DotOp dot) {
    for (const Value operand : dot->getOperands()) {
      auto write = mlir::dyn_cast<ir::WriteOp>(behind_views(operand));
      if (auto param = write ? write.getInput().getDefiningOp<ir::ParamOp>() : nullptr) caches.insert(param.getName());
    }
  });
  for (ir::WeightOp weight : module.getOps<ir::WeightOp>()) {
    const TensorType type = weight.getType().getValue();
    if (!weight.getState() || type.dtype != DType::f32) caches.erase(weight.getName());
    if (caches.contains(weight.getName())) weight.setType(ir::NamedType::get(module.getContext(), {narrow, type.dims}));
  }
  mlir::OpBuilder builder(module.getContext());
  llvm::DenseMap<Value, Value> stored_as;
  module.walk([&](mlir::Operation* op) {
    if (auto param = mlir::dyn_cast<ir::ParamOp>(op); param && caches.contains(param.getName())) {
      retype(param, TensorBuilder(builder, op).type(narrow, ir::type_of(param).dims),
             [&](TensorBuilder& b, Value stored) {
               const Value wide = b.cast(stored, DType::f32);
               stored_as[wide] = stored;
               return wide;
             });
    } else if (auto write = mlir::dyn_cast<ir::WriteOp>(op); write && stored_as.contains(write.getInput())) {
      TensorBuilder b(builder, op);
      const Value before = stored_as.at(write.getInput());
      const Value after = b.create<ir::WriteOp>(before.getType(), before, b.cast(write.getPart(), narrow),
                                                write.getStart(), write.getAxis());
      const Value wide = b.cast(after, DType::f32);
      stored_as[wide] = after;
      write.replaceAllUsesWith(wide);
    } else if (auto update = mlir::dyn_cast<ir::UpdateOp>(op); update && caches.contains(update.getName())) {
      const Value known = stored_as.lookup(update.getValue());
      update.getValueMutable().assign(known ? known : TensorBuilder(builder, op).cast(update.getValue(), narrow));
    }
  });
}

// The nearest multiple of a step that takes the largest of each block to 127.
Value round_in_blocks(TensorBuilder& b, Value x, const std::vector<Dim>& summed) {
  const TensorType type = ir::type_of(x);
  const Dim depth = std::ranges::max(summed, {}, &Dim::size);
  std::int64_t block = depth.size() > shallow ? largest_block : depth.size();
  while (depth.size() > shallow && block >= least_block && depth.size() % block != 0) block -= 4;
  if (block < least_block) block = std::max<std::int64_t>(depth.size(), 1);
  std::vector<Dim> blocks = type.dims;
  std::erase(blocks, depth);
  blocks.push_back({"block", depth.size() / block});
  while (type.find(blocks.back().name) != nullptr) blocks.back().name += "_";
  std::vector<Dim> parts = blocks;
  parts.push_back({depth.name, block});
  const mlir::ArrayAttr names = b.names_of({blocks.back(), depth});

  const Value cut = b.create<ir::SplitOp>(b.type(DType::f32, parts), x, depth.name, names);
  const Value largest = b.reduce_to(Reduction::max, b.map(ScalarOp::abs, cut), blocks);
  const Value one = b.full_like(largest, 1);
  const Value scale = b.map(ScalarOp::where, {b.compare(ScalarOp::less, largest, 0x1p-100), one,
                                              b.map(ScalarOp::divide, {b.full_like(largest, 127), largest})});
  const Value levels = b.map(ScalarOp::round, b.map(ScalarOp::multiply, {cut, b.broadcast_like(scale, cut)}));
  const Value steps = b.broadcast_like(b.map(ScalarOp::divide, {one, scale}), cut);
  const Value rounded = b.map(ScalarOp::multiply, {b.cast(b.cast(levels, DType::i8), DType::f32), steps});
  return b.create<ir::MergeOp>(x.getType(), rounded, depth.name, names);
}

class Quantiser {
 public:
  explicit Quantiser(mlir::ModuleOp module) : module_(module), matrices_(module), builder_(module.getContext()) {}

  // The first dot to read a matrix decides along which axes it has scales, or else the first gather.
  void run() {
    module_.walk([&](ir::DotOp dot) {
      if (!dot.getAxes().empty() && !quantise(dot, 1)) quantise(dot, 0);
    });
    module_.walk([&](ir::GatherOp gather) {
      // A step may take whole matrices, which one scale would serve badly.
      if (ir::scan_of_position(gather.getIds())) return;
      std::vector<Dim> columns = ir::type_of(gather.getTable()).dims;
      std::erase(columns, *ir::type_of(gather.getTable()).find(gather.getAxis()));
      if (ir::ParamOp param = param_behind(gather.getTable(), columns)) find(param, columns, /*is_summed=*/false);
    });
    module_.walk([&](ir::ParamOp param) {
      const auto found = quantised_.find(param.getName());
      if (found == quantised_.end() || ir::type_of(param).dtype == DType::i8) return;
      retype(param, found->second.front().getType(), [&](TensorBuilder& b, Value levels) {
        const auto part = [&](int i) { return b.broadcast_like(read(b, found->second[i]), levels); };
        const Value x = b.map(ScalarOp::divide, {b.cast(levels, DType::f32), part(1)});
        return found->second.size() == 2 ? x : b.map(ScalarOp::add, {b.map(ScalarOp::multiply, {x, part(2)}), part(3)});
      });
    });
  }

 private:
  // As AXLE_QUANTISED and AXLE_CENTRED list them.
  using Parts = llvm::SmallVector<ir::WeightOp, 4>;

  static Value read(TensorBuilder& b, ir::WeightOp weight) {
    return b.create<ir::ParamOp>(weight.getType(), weight.getName());
  }

  // Null unless the param is, or can be, quantised with one scale for all of these columns.
  const Parts* find(ir::ParamOp param, const std::vector<Dim>& columns, bool is_summed) {
    const TensorType& type = ir::type_of(param);
    const TensorType rows = {DType::f32, ir::dims_not_in(type, {DType::f32, columns})};
    if (const auto known = quantised_.find(param.getName()); known != quantised_.end())
      return known->second[1].getType().getValue() == rows ? &known->second : nullptr;
    ir::WeightOp weight = matrices_.read_only.lookup(param.getName());
    const TensorType across = {DType::f32, ir::dims_not_in(type, rows)};
    const bool is_centred =
        is_summed && rows.element_count().bound() >= shallow && across.element_count().bound() > shallow;
    const llvm::ArrayRef<const char*> suffixes = llvm::ArrayRef(all_suffixes).take_front(is_centred ? 3 : 1);
    if (!weight || rows.dims.empty() || std::ranges::search(type.dims, rows.dims).empty() ||
        llvm::any_of(suffixes, [&](const char* suffix) { return matrices_.is_taken(param.getName() + suffix); })) {
      return nullptr;
    }
    weight.setType(ir::NamedType::get(module_.getContext(), {DType::i8, type.dims}));
    weight.setFlags(AXLE_QUANTISED | (is_centred ? AXLE_CENTRED : 0));
    Parts& parts = quantised_[param.getName()] = {weight};
    builder_.setInsertionPointAfter(weight);
    for (const char* suffix : suffixes) {
      const auto part_type = ir::NamedType::get(module_.getContext(), parts.size() == 1 ? rows : across);
      parts.push_back(
          ir::WeightOp::create(builder_, weight.getLoc(), (param.getName() + suffix).str(), part_type, false, nullptr));
      parts.back().setFlags(AXLE_DERIVED);
    }
    return &parts;
  }

  bool quantise(ir::DotOp dot, unsigned side) {
    const Value operand = dot->getOperand(side);
    // Each window would have levels of its own, to be stored.
    if (has_overlapping_windows(dot->getOperand(1 - side))) return false;
    std::vector<Dim> columns = summed_by(dot);
    ir::ParamOp param = ir::type_of(dot).dtype == DType::f64 ? nullptr : param_behind(operand, columns);
    const Parts* parts = param ? find(param, columns, /*is_summed=*/true) : nullptr;
    if (parts == nullptr) return false;
    TensorBuilder b(builder_, dot);
    const auto part = [&](int i) { return b.rename_like(read(b, (*parts)[i]), operand); };
    const Value given = b.cast(dot->getOperand(1 - side), DType::f32);
    const bool is_centred = parts->size() > 2;
    const Value x = is_centred ? b.map(ScalarOp::multiply, {b.broadcast_like(part(2), given), given}) : given;
    const Value product =
        b.create<ir::DotOp>(b.type(DType::f32, ir::type_of(dot).dims), round_in_blocks(b, x, summed_by(dot)),
                            b.cast(part(0), DType::f32), dot.getAxes(), nullptr);
    const Value scales = part(1);
    const Value steps = b.broadcast_like(b.map(ScalarOp::divide, {b.full_like(scales, 1), scales}), product);
    Value result = b.map(ScalarOp::multiply, {product, steps});
    if (is_centred) {
      const Value terms = b.map(ScalarOp::multiply, {b.broadcast_like(part(3), given), given});
      const Value shift =
          b.reduce_to(Reduction::sum, terms, ir::dims_not_in(ir::type_of(given), {DType::f32, summed_by(dot)}));
      result = b.map(ScalarOp::add, {b.broadcast_like(shift, result), result});
    }
    dot.replaceAllUsesWith(b.cast(result, ir::type_of(dot).dtype));
    return true;
  }

  static constexpr std::array all_suffixes = {"_scale", "_spread", "_centre"};

  mlir::ModuleOp module_;
  Matrices matrices_;
  mlir::OpBuilder builder_;
  llvm::StringMap<Parts> quantised_;
};

}  // namespace

void set_precision(mlir::ModuleOp module, const Options& options) {
  if (options.precision == DType::i8) Quantiser(module).run();
  if (!is_narrow_float(options.precision)) return;
  if (options.is_gpu()) narrow_caches(module, options.precision);
  if (options.is_gpu() && options.precision == DType::bf16) narrow_slopes(module);
  narrow_floats(module, options.precision, options.is_gpu());
}

}  // namespace axle::lower
