// Emits the ops behind the notation of lanes.h.
#include "lower/math/lanes.h"

#include <limits>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/TypeUtilities.h>

namespace axle::lower::lanes {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
using Values = llvm::SmallVector<mlir::Value, 2>;

template <class Op, class... Predicate>
Lanes binary(Operand a, Operand b, Predicate... predicate) {
  const Lanes& like = a.lanes_or(b);
  const mlir::Value left = a.value_like(like);
  return like.emit<Op>(predicate..., left, b.value_like(like));
}

bool are_floats(Operand a, Operand b) { return a.lanes_or(b).element().isFloat(); }

template <class FloatOp, class IntegerOp>
Lanes arithmetic(Operand a, Operand b) {
  return are_floats(a, b) ? binary<FloatOp>(a, b) : binary<IntegerOp>(a, b);
}

Lanes compare(Operand a, Operand b, arith::CmpFPredicate for_floats, arith::CmpIPredicate for_integers) {
  return are_floats(a, b) ? binary<arith::CmpFOp>(a, b, for_floats) : binary<arith::CmpIOp>(a, b, for_integers);
}

mlir::Type float_type(Lanes like, int width) {
  return like.type_with(width == 32 ? like.builder().getF32Type() : like.builder().getF64Type());
}

// Veltkamp's split into two halves whose products are exact.
Wide halves(Lanes x) {
  const Lanes spread = x * (0x1p27 + 1);
  const Lanes high = spread - (spread - x);
  return {high, x - high};
}

Values values_of(const Tuple& tuple) {
  return llvm::map_to_vector<2>(tuple, [](Lanes lanes) { return lanes.value(); });
}

Values if_else(Lanes condition, llvm::function_ref<Values()> then, const Values& otherwise) {
  mlir::ImplicitLocOpBuilder& b = condition.builder();
  auto branch = scf::IfOp::create(b, mlir::ValueRange(otherwise).getTypes(), condition.value(), true);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, then());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  return branch.getResults();
}

// A loop rather than unrolled code, since it seldom runs.
Values patch_each_lane(Lanes rare, const Values& usual, const Tuple& inputs,
                       llvm::function_ref<Tuple(const Tuple&)> compute) {
  mlir::ImplicitLocOpBuilder& b = rare.builder();
  const Lanes flags = to_integer(rare, 32);
  const mlir::Value begin = arith::ConstantIndexOp::create(b, 0);
  const mlir::Value end = arith::ConstantIndexOp::create(b, rare.count());
  auto loop = scf::ForOp::create(b, begin, end, arith::ConstantIndexOp::create(b, 1), usual);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  const mlir::OpFoldResult lane = loop.getInductionVar();
  const auto extract = [&](Lanes x) { return x.emit<mlir::vector::ExtractOp>(x.value(), lane); };
  const Values carried(loop.getRegionIterArgs());
  const auto patch = [&] {
    Values patched = values_of(compute(llvm::map_to_vector<2>(inputs, extract)));
    for (auto [value, vector] : llvm::zip_equal(patched, carried)) {
      value = mlir::vector::InsertOp::create(b, value, vector, lane);
    }
    return patched;
  };
  scf::YieldOp::create(b, if_else(extract(flags) < 0, patch, carried));
  return loop.getResults();
}

}  // namespace

mlir::Type Lanes::element() const { return mlir::getElementTypeOrSelf(value_); }

bool Lanes::is_vector() const { return mlir::isa<mlir::VectorType>(value_.getType()); }

std::int64_t Lanes::count() const {
  return is_vector() ? mlir::cast<mlir::VectorType>(value_.getType()).getNumElements() : 1;
}

mlir::Type Lanes::type_with(mlir::Type element) const {
  return is_vector() ? mlir::VectorType::get({count()}, element) : element;
}

Lanes Lanes::constant(double number) const {
  mlir::TypedAttr attribute;
  if (element().isFloat()) {
    attribute = builder().getFloatAttr(element(), number);
  } else {
    attribute = builder().getIntegerAttr(element(), llvm::APInt(width(), static_cast<std::int64_t>(number), true));
  }
  if (is_vector()) attribute = mlir::DenseElementsAttr::get(mlir::cast<mlir::VectorType>(value_.getType()), attribute);
  return emit<arith::ConstantOp>(attribute);
}

Lanes operator+(Operand a, Operand b) { return arithmetic<arith::AddFOp, arith::AddIOp>(a, b); }
Lanes operator-(Operand a, Operand b) { return arithmetic<arith::SubFOp, arith::SubIOp>(a, b); }
Lanes operator*(Operand a, Operand b) { return arithmetic<arith::MulFOp, arith::MulIOp>(a, b); }
Lanes operator/(Operand a, Operand b) { return arithmetic<arith::DivFOp, arith::DivUIOp>(a, b); }
Lanes operator%(Operand a, Operand b) { return binary<arith::RemUIOp>(a, b); }
Lanes operator&(Operand a, Operand b) { return binary<arith::AndIOp>(a, b); }
Lanes operator|(Operand a, Operand b) { return binary<arith::OrIOp>(a, b); }
Lanes operator^(Operand a, Operand b) { return binary<arith::XOrIOp>(a, b); }
Lanes operator<<(Operand a, Operand b) { return binary<arith::ShLIOp>(a, b); }
Lanes operator>>(Operand a, Operand b) { return binary<arith::ShRSIOp>(a, b); }
Lanes operator==(Operand a, Operand b) { return compare(a, b, arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq); }
Lanes operator<(Operand a, Operand b) { return compare(a, b, arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt); }
Lanes operator>(Operand a, Operand b) { return compare(a, b, arith::CmpFPredicate::OGT, arith::CmpIPredicate::sgt); }
Lanes operator>=(Operand a, Operand b) { return compare(a, b, arith::CmpFPredicate::OGE, arith::CmpIPredicate::sge); }
Lanes operator-(Lanes x) { return x.emit<arith::NegFOp>(x.value()); }
Lanes operator!(Lanes condition) { return condition ^ -1; }

Lanes select(Lanes condition, Operand yes, Operand no) { return binary<arith::SelectOp>(yes, no, condition.value()); }

// Each is one instruction: the select on x86, and the NaN-propagating op on NVPTX.
Lanes at_least(Lanes x, double low) {
  return x.features().nvptx && x.is_f32() ? binary<arith::MaximumFOp>(x, low) : select(x < low, low, x);
}
Lanes at_most(Lanes x, double high) {
  return x.features().nvptx && x.is_f32() ? binary<arith::MinimumFOp>(x, high) : select(x > high, high, x);
}
Lanes clamp(Lanes x, double low, double high) { return at_most(at_least(x, low), high); }

Lanes abs(Lanes x) { return x.emit<mlir::math::AbsFOp>(x.value()); }
Lanes floor(Lanes x) { return x.emit<mlir::math::FloorOp>(x.value()); }
Lanes sqrt(Lanes x) { return x.emit<mlir::math::SqrtOp>(x.value()); }
Lanes copysign(Lanes magnitude, Lanes sign) { return binary<mlir::math::CopySignOp>(magnitude, sign); }
Lanes is_finite(Lanes x) { return abs(x) < std::numeric_limits<double>::infinity(); }

Lanes multiply_add(Lanes a, Operand b, Operand c) {
  if (!a.features().fma) return a * b + c;
  const mlir::Value factor = b.value_like(a);
  return a.emit<mlir::math::FmaOp>(a.value(), factor, c.value_like(a));
}

Lanes polynomial(Lanes x, std::span<const double> for_f32, std::span<const double> for_f64) {
  const std::span<const double> coefficients = x.is_f32() ? for_f32 : for_f64;
  Lanes sum = x.constant(coefficients.back());
  for (std::size_t i = coefficients.size() - 1; i-- > 0;) sum = multiply_add(sum, x, coefficients[i]);
  return sum;
}

Lanes to_bits(Lanes x) {
  return x.emit<arith::BitcastOp>(x.type_with(x.builder().getIntegerType(x.width())), x.value());
}

Lanes from_bits(Lanes bits) { return bits.emit<arith::BitcastOp>(float_type(bits, bits.width()), bits.value()); }

Lanes to_float(Lanes x, int width) {
  const mlir::Type type = float_type(x, width);
  if (!x.element().isFloat()) return x.emit<arith::SIToFPOp>(type, x.value());
  if (width == x.width()) return x;
  return width > x.width() ? x.emit<arith::ExtFOp>(type, x.value()) : x.emit<arith::TruncFOp>(type, x.value());
}

Lanes to_integer(Lanes integer, int width) {
  if (width == integer.width()) return integer;
  const mlir::Type type = integer.type_with(integer.builder().getIntegerType(width));
  return width > integer.width() ? integer.emit<arith::ExtSIOp>(type, integer.value())
                                 : integer.emit<arith::TruncIOp>(type, integer.value());
}

Wide exact_sum(Lanes a, Lanes b) {
  const Lanes sum = a + b;
  return {sum, (a - sum) + b};
}

Wide exact_product(Lanes a, Lanes b) {
  const Lanes product = a * b;
  if (a.features().fma) return {product, multiply_add(a, b, -product)};
  const Wide x = halves(a);
  const Wide y = halves(b);
  Lanes error = x.high * y.high - product;
  error = multiply_add(x.high, y.low, error);
  error = multiply_add(x.low, y.high, error);
  return {product, multiply_add(x.low, y.low, error)};
}

Wide wide_product(const Wide& a, const Wide& b) {
  const Wide product = exact_product(a.high, b.high);
  return {product.high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, product.low))};
}

Tuple patch_rare_lanes(Lanes rare, const Tuple& usual, const Tuple& inputs,
                       llvm::function_ref<Tuple(const Tuple&)> compute) {
  const Values defaults = values_of(usual);
  Values results;
  if (rare.is_vector()) {
    const Lanes any = rare.emit<mlir::vector::ReductionOp>(mlir::vector::CombiningKind::OR, rare.value());
    results = if_else(any, [&] { return patch_each_lane(rare, defaults, inputs, compute); }, defaults);
  } else {
    results = if_else(rare, [&] { return values_of(compute(inputs)); }, defaults);
  }
  return llvm::map_to_vector<2>(results, [&](mlir::Value value) { return rare.with(value); });
}

}  // namespace axle::lower::lanes
