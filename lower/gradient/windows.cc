// The gradient of a window adds up, for each element, what all the windows over it received. That is a window again:
// position q * stride + r of the padded axis is tap t * stride + r of window q - t, so it is a sum over t, for each
// phase r, and the phases are then interleaved. Nothing is scattered.
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/MathExtras.h>

#include <axle/infer.h>

#include "lower/gradient/rules.h"

namespace axle::lower {
namespace {

using mlir::Value;

bool has_axis(Value x, llvm::StringRef name) { return ir::type_of(x).find(name) != nullptr; }

// Gives names that none of these tensors has.
class FreshNames {
 public:
  explicit FreshNames(llvm::ArrayRef<Value> tensors) {
    for (const Value x : tensors) {
      for (const Dim& dim : ir::type_of(x).dims) taken_.insert(dim.name);
    }
  }

  std::string take(std::string name) {
    while (!taken_.insert(name).second) name += "_";
    return name;
  }

 private:
  llvm::StringSet<> taken_;
};

std::vector<Dim> replacing(std::vector<Dim> dims, llvm::StringRef name, llvm::ArrayRef<Dim> parts) {
  dims.insert(dims.erase(std::ranges::find(dims, name, &Dim::name)), parts.begin(), parts.end());
  return dims;
}

// One window, seen from its input. Its two axes go by the names `axis` and `tap` here.
class Transpose {
 public:
  Transpose(ir::WindowOp op, const std::string& axis, const std::string& tap, FreshNames& names)
      : forward_(op.slide()),
        whole_{axis, ir::dim_named(ir::type_of(op.getInput()), op.getAxis()).extent},
        tap_{tap, ir::dim_named(ir::type_of(op), op.getTap()).extent} {
    // Any longer stride gives the same one window.
    const std::int64_t stride = forward_.stride =
        std::clamp<std::int64_t>(whole_.size() + forward_.before + forward_.after, 1, forward_.stride);
    const std::int64_t span = forward_.span(tap_.size());
    const std::int64_t reach = (span - 1) / stride;
    backward_.dilation = forward_.dilation % stride == 0 ? forward_.dilation / stride : 1;
    term_ = {names.take(tap + "_back"), reach / backward_.dilation + 1};
    phase_ = {names.take(tap + "_phase"), stride};
    const std::int64_t skipped = std::min(forward_.before / stride, reach);
    start_ = forward_.before - skipped * stride;
    backward_.before = reach - skipped;
    const Extent windows = ir::dim_named(ir::type_of(op), op.getAxis()).extent;
    const std::int64_t lacking = whole_.extent.is_static() ? whole_.size() + forward_.before - windows.bound() * stride
                                                           : span - 1 - forward_.after;
    backward_.after = llvm::divideCeilSigned(std::max<std::int64_t>(lacking, 0), stride);
    rounds_ = {axis, window_count(windows, term_.size(), backward_)};
  }

  const Dim& term() const { return term_; }
  // What the axis becomes until its phases are interleaved.
  std::array<Dim, 2> parts() const { return {rounds_, phase_}; }

  // Gives x, which has the axis, a term for each window that may cover a position.
  Value windows(TensorBuilder& b, Value x) const {
    std::vector<Dim> dims = replacing(ir::type_of(x).dims, rounds_.name, rounds_);
    dims.push_back(term_);
    const DType dtype = ir::type_of(x).dtype;
    return b.create<ir::WindowOp>(b.type(dtype, dims), x, rounds_.name, term_.name, backward_.stride,
                                  backward_.dilation, backward_.before, backward_.after, b.number(dtype, 0));
  }

  // In place of x's taps: for each term and phase, the one that falls there, or else 0.
  Value taps(TensorBuilder& b, Value x) const {
    std::vector<i32> ids;
    std::string exists;
    for (std::int64_t term = term_.size() - 1; term >= 0; --term) {
      for (std::int64_t phase = 0; phase < phase_.size(); ++phase) {
        const std::int64_t distance = term * backward_.dilation * forward_.stride + phase;
        exists.push_back(static_cast<char>(distance % forward_.dilation == 0 && distance < forward_.span(tap_.size())));
        ids.push_back(exists.back() != 0 ? static_cast<i32>(distance / forward_.dilation) : 0);
      }
    }
    const auto table = [&](DType dtype, llvm::StringRef bytes) {
      return b.create<ir::ConstantOp>(b.type(dtype, {term_, phase_}), bytes);
    };
    const Value picked = b.gather(
        x, table(DType::i32, {reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(i32)}), tap_.name);
    if (!exists.contains('\0')) return picked;
    return b.map(ScalarOp::where,
                 {b.broadcast_like(table(DType::boolean, exists), picked), picked, b.full_like(picked, 0)});
  }

  Value interleave(TensorBuilder& b, Value x) const {
    const DType dtype = ir::type_of(x).dtype;
    const Dim merged = {whole_.name, rounds_.extent * phase_.extent};
    const std::vector<Dim> dims = replacing(replacing(ir::type_of(x).dims, phase_.name, {}), merged.name, merged);
    x = b.create<ir::MergeOp>(b.type(dtype, dims), x, merged.name, b.names_of({rounds_, phase_}));
    if (merged == whole_ && start_ == 0) return x;
    return b.create<ir::SliceOp>(b.type(dtype, replacing(dims, merged.name, whole_)), x,
                                 b.full(DType::i32, {}, static_cast<double>(start_)), merged.name);
  }

 private:
  Slide forward_;
  Slide backward_;
  Dim whole_;
  Dim tap_;
  Dim rounds_;
  Dim term_;
  Dim phase_;
  // Where the input starts among the interleaved positions.
  std::int64_t start_ = 0;
};

}  // namespace

Value window_rule(TensorBuilder& b, ir::WindowOp op, Value g) {
  FreshNames names(g);
  const Transpose transpose(op, op.getAxis().str(), op.getTap().str(), names);
  const Value terms = transpose.taps(b, transpose.windows(b, g));
  const std::vector<Dim> kept = replacing(ir::type_of(op.getInput()).dims, op.getAxis(), transpose.parts());
  return transpose.interleave(b, b.reduce_to(Reduction::sum, terms, kept));
}

std::optional<Term> convolution_rule(TensorBuilder& b, mlir::OpOperand& operand, Value g,
                                     const llvm::DenseSet<Value>& wanted) {
  auto dot = mlir::dyn_cast<ir::DotOp>(operand.getOwner());
  if (!dot || !is_windowed(operand.get())) return std::nullopt;
  const DType wide = ir::type_of(dot).dtype;
  std::array<Value, 2> factors = {g, b.cast(dot->getOperand(1 - operand.getOperandNumber()), wide)};
  FreshNames names(factors);
  std::vector<Dim> summed = ir::dims_not_in(ir::type_of(dot), ir::type_of(operand.get()));
  std::vector<Dim> kept = ir::type_of(operand.get()).dims;
  // For each axis of x that no window has taken yet, its name at the dot.
  llvm::StringMap<std::string> at_dot;
  for (const Dim& dim : kept) at_dot[dim.name] = dim.name;
  std::vector<Transpose> transposes;
  std::vector<std::pair<std::string, std::string>> renames;

  Value x = operand.get();
  for (; !wanted.contains(x) && is_windowed(x); x = x.getDefiningOp()->getOperand(0)) {
    if (auto window = x.getDefiningOp<ir::WindowOp>()) {
      const std::string axis = at_dot.lookup(window.getAxis());
      const std::string tap = at_dot.lookup(window.getTap());
      const int side = has_axis(factors[0], axis) ? 0 : 1;
      const auto is_only_in = [&](int i, const std::string& name) {
        return has_axis(factors[i], name) && !has_axis(factors[1 - i], name);
      };
      if (!is_only_in(side, axis) || !is_only_in(1 - side, tap)) break;
      const Transpose& transpose = transposes.emplace_back(window, axis, tap, names);
      factors[side] = transpose.windows(b, factors[side]);
      factors[1 - side] = transpose.taps(b, factors[1 - side]);
      summed.push_back(transpose.term());
      kept = replacing(replacing(kept, tap, {}), axis, transpose.parts());
      at_dot.erase(window.getAxis());
    } else if (auto rename = x.getDefiningOp<ir::RenameOp>()) {
      for (const Dim& to : ir::dims_not_in(ir::type_of(x), ir::type_of(rename.getInput()))) {
        const std::string from = ir::dims_not_in(ir::type_of(rename.getInput()), ir::type_of(x)).front().name;
        at_dot[from] = std::exchange(at_dot[to.name], "");
        renames.emplace_back(from, to.name);
      }
    } else if (!mlir::isa<ir::OrderOp, ir::MapOp>(x.getDefiningOp()) ||
               !is_float(ir::type_of(x.getDefiningOp()->getOperand(0)).dtype)) {
      break;
    }
  }
  if (transposes.empty()) return std::nullopt;

  Value term = b.create<ir::DotOp>(b.type(wide, kept), factors[0], factors[1], b.names_of(summed), nullptr);
  for (const Transpose& transpose : transposes) term = transpose.interleave(b, term);
  for (const auto& [from, to] : renames) {
    if (!has_axis(term, to)) continue;
    const Dim dim = {from, ir::dim_named(ir::type_of(term), to).extent};
    term = b.create<ir::RenameOp>(b.type(wide, replacing(ir::type_of(term).dims, to, dim)), term);
  }
  return Term{x, b.cast(term, ir::type_of(x).dtype)};
}

}  // namespace axle::lower
