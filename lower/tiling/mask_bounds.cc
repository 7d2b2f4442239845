#include "lower/tiling/mask_bounds.h"

#include <cmath>
#include <limits>

namespace axle::lower {
namespace {

using mlir::Value;

// Indices and offsets below this cannot wrap in the program's own 32 bits.
constexpr std::int64_t safe = std::int64_t{1} << 29;
constexpr int most_depth = 8;

std::optional<double> known_real(Value value) {
  auto constant = value.getDefiningOp<tile::ConstantOp>();
  const auto real = constant ? mlir::dyn_cast<mlir::FloatAttr>(constant.getValue()) : nullptr;
  return real ? std::optional(real.getValueAsDouble()) : std::nullopt;
}

bool is_minus_infinity(Value value) { return known_real(value) == -std::numeric_limits<double>::infinity(); }

struct Narrower {
  KernelBuilder& b;
  AxisLoops& loops;
  const Nest& nest;
  int axis;
  Range range;
  llvm::function_ref<Value(Value)> tile_of;
  Range clear = range;
  llvm::SmallVector<std::pair<Value, bool>> conditions = {};

  bool varies(Value value) const { return has_axis(nest.axes_of(value), axis); }

  void visit_scores(Value scores, int depth) {
    auto map = scores.getDefiningOp<tile::MapOp>();
    if (!map || depth > most_depth) return;
    const mlir::OperandRange x = map.getInputs();
    if (map.getKind() == ScalarOp::where && is_minus_infinity(x[1]) != is_minus_infinity(x[2])) {
      const bool shows = is_minus_infinity(x[2]);
      visit_condition(x[0], shows, depth + 1);
      visit_scores(x[shows ? 1 : 2], depth + 1);
    } else if (map.getKind() == ScalarOp::add) {
      for (const Value term : x) visit_scores(term, depth + 1);
    } else if (keeps_minus_infinity(map)) {
      visit_scores(x[0], depth + 1);
    }
  }

  void visit_weights(Value weights, int depth) {
    auto map = weights.getDefiningOp<tile::MapOp>();
    if (!map || depth > most_depth || !is_float(tile::dtype_of(map))) return;
    const ScalarOp kind = map.getKind();
    const mlir::OperandRange x = map.getInputs();
    if (kind == ScalarOp::where && (known_real(x[1]) == 0) != (known_real(x[2]) == 0)) {
      const bool shows = known_real(x[2]) == 0;
      visit_condition(x[0], shows, 0);
      visit_weights(x[shows ? 1 : 2], depth + 1);
    } else if (kind == ScalarOp::multiply || kind == ScalarOp::cast) {
      for (const Value factor : x) visit_weights(factor, depth + 1);
    } else if (kind == ScalarOp::exp) {
      auto shifted = x[0].getDefiningOp<tile::MapOp>();
      visit_scores(shifted && shifted.getKind() == ScalarOp::subtract ? shifted.getInputs()[0] : x[0], 0);
    }
  }

  static bool keeps_minus_infinity(tile::MapOp map) {
    if (map.getKind() == ScalarOp::cast) return is_float(tile::dtype_of(map.getInputs()[0]));
    const bool scales = map.getKind() == ScalarOp::multiply || map.getKind() == ScalarOp::divide;
    return scales && std::isnormal(known_real(map.getInputs()[1]).value_or(0)) && known_real(map.getInputs()[1]) > 0;
  }

  // A key is hidden unless the condition is `wanted`.
  void visit_condition(Value condition, bool wanted, int depth) {
    auto map = condition.getDefiningOp<tile::MapOp>();
    if (!map || depth > most_depth) return;
    const ScalarOp kind = map.getKind();
    const mlir::OperandRange x = map.getInputs();
    if (kind == ScalarOp::logical_not) return visit_condition(x[0], !wanted, depth + 1);
    if (kind == (wanted ? ScalarOp::logical_and : ScalarOp::logical_or)) {
      for (const Value part : x) visit_condition(part, wanted, depth + 1);
      return;
    }
    const bool is_less = kind == ScalarOp::less || kind == ScalarOp::less_equal;
    const bool is_strict = kind == ScalarOp::less || kind == ScalarOp::greater;
    if (!is_less && !is_strict && kind != ScalarOp::greater_equal) return;
    if (!is_integer(tile::dtype_of(x[0])) || size_of(tile::dtype_of(x[0])) < 4 || varies(x[0]) == varies(x[1])) return;
    const bool is_first = varies(x[0]);
    if (!llvm::is_contained(conditions, std::pair(condition, wanted)) &&
        narrow(x[is_first ? 0 : 1], (is_less == wanted) == is_first, is_strict == wanted, x[is_first ? 1 : 0])) {
      conditions.emplace_back(condition, wanted);
    }
  }

  // Only keys with `side` below `limit`, or above it, are seen. Terms move across until the index stands alone.
  bool narrow(Value side, bool is_below, bool is_strict, Value limit) {
    if (nest.depth_of(side) > 0 || nest.depth_of(limit) > 0 || nest.length(axis) > safe) return false;
    const AxisSet others = nest.axes_of(limit) | (nest.axes_of(side) & nest.grid);
    Value is_safe;
    const auto checked = [&](Value term) {
      const Value wide = b.cast(tile_of(term), DType::i64);
      const Value clamped = b.map(ScalarOp::maximum, {b.minimum(wide, b.integer(safe)), b.integer(-safe)});
      is_safe = b.both(is_safe, b.map(ScalarOp::equal, {wide, clamped}));
      return wide;
    };
    if (((nest.axes_of(side) | others) & ~nest.grid & ~axis_bit(axis)) != 0) return false;
    Value border = checked(limit);
    for (int terms = 0; side != nest.variable(axis);) {
      auto map = side.getDefiningOp<tile::MapOp>();
      if (!map || size_of(tile::dtype_of(map)) < 4 || !is_integer(tile::dtype_of(map))) return false;
      const mlir::OperandRange x = map.getInputs();
      side = varies(x.front()) ? x.front() : x.back();
      if (map.getKind() == ScalarOp::cast) continue;
      const bool adds = map.getKind() == ScalarOp::add;
      if ((!adds && map.getKind() != ScalarOp::subtract) || varies(x[0]) == varies(x[1]) || ++terms > 2) return false;
      const Value term = checked(side == x[0] ? x[1] : x[0]);
      if (adds || side == x[0]) {
        border = b.map(adds ? ScalarOp::subtract : ScalarOp::add, {border, term});
      } else {
        border = b.subtract(term, border);
        is_below = !is_below;
      }
    }
    border = b.add(border, b.integer(is_below == is_strict ? 0 : 1));
    // An unsafe element hides nothing and clears nothing, and one outside the tile does not count.
    const auto restrict = [&](Range& keys, bool takes_most) {
      const bool is_greatest = is_below == takes_most;
      Value each = b.where(is_safe, border, is_greatest ? keys.end : keys.begin);
      each = b.where(loops.mask_of(others), each, is_greatest ? keys.begin : keys.end);
      each = b.reduce(is_greatest ? ScalarOp::maximum : ScalarOp::minimum, each, tile::dims_of(each));
      (is_below ? keys.end : keys.begin) = b.map(ScalarOp::maximum, {b.minimum(each, keys.end), keys.begin});
      keys.is_regular = false;
    };
    restrict(range, /*takes_most=*/true);
    restrict(clear, /*takes_most=*/false);
    return true;
  }
};

}  // namespace

Range unmasked_range(KernelBuilder& b, AxisLoops& loops, const Nest& nest, int axis, Range range, Value scores,
                     llvm::function_ref<Value(Value)> tile_of) {
  Narrower narrower = {b, loops, nest, axis, range, tile_of};
  narrower.visit_scores(scores, 0);
  return narrower.range;
}

MaskBounds mask_bounds(KernelBuilder& b, AxisLoops& loops, const Nest& nest, int axis, Value input, bool is_scores,
                       llvm::function_ref<Value(Value)> tile_of) {
  Narrower narrower = {b, loops, nest, axis, loops.range_of(axis), tile_of};
  is_scores ? narrower.visit_scores(input, 0) : narrower.visit_weights(input, 0);
  return {narrower.range, narrower.clear, narrower.conditions};
}

}  // namespace axle::lower
