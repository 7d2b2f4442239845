// What a window reads is stored once with its border, so that the window itself is only a sum of strides. Padding and
// casts sink below all the windows of a tensor, since above one they would store each element once for each tap.
#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// The op again, on another first operand.
Value redo(mlir::OpBuilder& builder, Operation* op, Value input, const TensorType& result) {
  Operation* copy = builder.clone(*op);
  copy->setOperand(0, input);
  copy->getResult(0).setType(ir::NamedType::get(op->getContext(), result));
  return copy->getResult(0);
}

class Padder {
 public:
  explicit Padder(ir::WindowOp window) : window_(window), builder_(window), b_(builder_, window) {}

  Value padded(Value x, llvm::StringRef axis) {
    TensorType type = ir::type_of(x);
    Extent& extent = std::ranges::find(type.dims, axis, &Dim::name)->extent;
    extent = extent + window_.slide().before + window_.slide().after;
    Operation* op = x.getDefiningOp();
    if (const std::optional<std::string> inner = axis_behind(op, axis))
      return redo(builder_, op, padded(op->getOperand(0), *inner), type);

    std::vector<Dim> axes;
    llvm::SmallVector<std::int64_t> starts;
    auto pad = mlir::dyn_cast<ir::PadOp>(op);
    if (pad && pad.getFill().getDefiningOp<ir::FullOp>().getValue() == window_.getFill() &&
        !llvm::is_contained(ir::names_in(pad.getAxes()), std::string_view(axis))) {
      axes = ir::dims_named(type, pad.getAxes());
      starts.assign(pad.getStarts().begin(), pad.getStarts().end());
      x = pad.getInput();
    }
    axes.push_back(*type.find(axis));
    starts.push_back(window_.slide().before);
    const ir::NamedType result = b_.type(type.dtype, type.dims);
    return b_.create<ir::PadOp>(result, b_.create<ir::FullOp>(result, window_.getFill()), x, b_.names_of(axes), starts);
  }

 private:
  // The axis's name in the operand, if the op passes it on as it is.
  static std::optional<std::string> axis_behind(Operation* op, llvm::StringRef axis) {
    auto window = mlir::dyn_cast<ir::WindowOp>(op);
    if (window ? window.getAxis() == axis : !mlir::isa<ir::RenameOp, ir::BroadcastOp>(op)) return std::nullopt;
    const TensorType& input = ir::type_of(op->getOperand(0));
    if (input.find(axis) != nullptr) return axis.str();
    if (!mlir::isa<ir::RenameOp>(op)) return std::nullopt;
    return ir::dims_not_in(input, ir::type_of(op->getResult(0))).front().name;
  }

  ir::WindowOp window_;
  mlir::OpBuilder builder_;
  TensorBuilder b_;
};

// Prepares the operands of one dot, which uses each element of theirs many times.
class Convolution {
 public:
  explicit Convolution(ir::DotOp dot) : dot_(dot), builder_(dot), b_(builder_, dot) {}

  // A CPU reads the windowed operand one element at a time, where a cast would cost as much as the dot.
  void prepare(bool widens) {
    for (mlir::OpOperand& operand : dot_->getOpOperands()) {
      const DType dtype = ir::type_of(widens ? dot_ : operand.get()).dtype;
      const bool overlaps = has_overlapping_windows(operand.get());
      operand.set(overlaps ? sunk(operand.get(), {dtype}) : b_.cast(operand.get(), dtype));
    }
  }

 private:
  // x after these casts, the last first.
  Value sunk(Value x, llvm::SmallVector<DType> casts) {
    Operation* op = x.getDefiningOp();
    const TensorType result = {casts.front(), ir::type_of(x).dims};
    if (is_windowed(x) && mlir::isa<ir::MapOp>(op)) {
      casts.push_back(ir::type_of(x).dtype);
      return sunk(op->getOperand(0), casts);
    }
    if (is_windowed(x) || mlir::isa<ir::RenameOp, ir::BroadcastOp, ir::SplitOp>(op)) {
      const Value copy = redo(builder_, op, sunk(op->getOperand(0), casts), result);
      if (auto window = copy.getDefiningOp<ir::WindowOp>()) window.setFillAttr(b_.number(result.dtype, 0));
      return copy;
    }
    const auto cast = [&](Value part) {
      for (const DType dtype : llvm::reverse(casts)) part = b_.cast(part, dtype);
      return part;
    };
    if (auto pad = mlir::dyn_cast<ir::PadOp>(op)) {
      return b_.create<ir::PadOp>(b_.type(result.dtype, result.dims), cast(pad.getFill()), cast(pad.getInput()),
                                  pad.getAxes(), pad.getStarts());
    }
    x = cast(x);
    if (x.getDefiningOp()->getNumOperands() > 0) x.getDefiningOp()->setAttr(ir::kept_attribute, builder_.getUnitAttr());
    return x;
  }

  ir::DotOp dot_;
  mlir::OpBuilder builder_;
  TensorBuilder b_;
};

}  // namespace

void pad_windows(mlir::ModuleOp module, const Program& program) {
  module.walk([](ir::WindowOp window) {
    if (window.getBefore() == 0 && window.getAfter() == 0) return;
    window.getInputMutable().assign(Padder(window).padded(window.getInput(), window.getAxis()));
    window.setBefore(0);
    window.setAfter(0);
  });
  module.walk([&](ir::DotOp dot) {
    if (llvm::any_of(dot->getOperands(), has_overlapping_windows))
      Convolution(dot).prepare(program.get().target == AXLE_CPU);
  });
  erase_dead_ops(module);
}

}  // namespace axle::lower
