// Notation for the math: C++ operators that emit IR on a scalar or on every lane of a vector.
#pragma once

#include <cstdint>
#include <span>

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <mlir/IR/Builders.h>

#include "lower/math/math.h"

namespace axle::lower::lanes {

struct Emitter {
  mlir::ImplicitLocOpBuilder& builder;
  MathFeatures features;
};

// A scalar or a vector of floats, integers or conditions.
class Lanes {
 public:
  Lanes(const Emitter& emitter, mlir::Value value) : emitter_(&emitter), value_(value) {}

  mlir::Value value() const { return value_; }
  mlir::ImplicitLocOpBuilder& builder() const { return emitter_->builder; }
  const MathFeatures& features() const { return emitter_->features; }

  mlir::Type element() const;
  // The type with as many lanes of another element.
  mlir::Type type_with(mlir::Type element) const;
  bool is_vector() const;
  std::int64_t count() const;
  bool is_f32() const { return element().isF32(); }
  int width() const { return static_cast<int>(element().getIntOrFloatBitWidth()); }
  // Of a float's format.
  int fraction_bits() const { return is_f32() ? 23 : 52; }
  int bias() const { return is_f32() ? 127 : 1023; }

  // A number in every lane of this type.
  Lanes constant(double number) const;
  Lanes with(mlir::Value value) const { return {*emitter_, value}; }
  template <class Op, class... Arguments>
  Lanes emit(const Arguments&... arguments) const {
    return with(Op::create(builder(), arguments...));
  }

 private:
  const Emitter* emitter_;
  mlir::Value value_;
};

// Lanes, or a number that takes the type of the lanes beside it.
class Operand {
 public:
  Operand(const Lanes& lanes) : lanes_(&lanes) {}
  Operand(double number) : number_(number) {}

  // These lanes, or those of `other` if this is a number.
  const Lanes& lanes_or(const Operand& other) const { return lanes_ != nullptr ? *lanes_ : *other.lanes_; }
  mlir::Value value_like(const Lanes& like) const { return (lanes_ ? *lanes_ : like.constant(number_)).value(); }

 private:
  const Lanes* lanes_ = nullptr;
  double number_ = 0;
};

// Integers wrap. They compare and shift right as signed numbers; `/` and `%` take them as unsigned.
Lanes operator+(Operand a, Operand b);
Lanes operator-(Operand a, Operand b);
Lanes operator*(Operand a, Operand b);
Lanes operator/(Operand a, Operand b);
Lanes operator%(Operand a, Operand b);
Lanes operator&(Operand a, Operand b);
Lanes operator|(Operand a, Operand b);
Lanes operator^(Operand a, Operand b);
Lanes operator<<(Operand a, Operand b);
Lanes operator>>(Operand a, Operand b);
// All are false for NaN.
Lanes operator==(Operand a, Operand b);
Lanes operator<(Operand a, Operand b);
Lanes operator>(Operand a, Operand b);
Lanes operator>=(Operand a, Operand b);
Lanes operator-(Lanes x);
Lanes operator!(Lanes condition);

Lanes select(Lanes condition, Operand yes, Operand no);
// All three keep a NaN.
Lanes at_least(Lanes x, double low);
Lanes at_most(Lanes x, double high);
Lanes clamp(Lanes x, double low, double high);

Lanes abs(Lanes x);
Lanes floor(Lanes x);
Lanes sqrt(Lanes x);
Lanes copysign(Lanes magnitude, Lanes sign);
Lanes is_finite(Lanes x);
// a * b + c, with one rounding if the target can.
Lanes multiply_add(Lanes a, Operand b, Operand c);
// The coefficients come lowest power first; x's type says which set applies.
Lanes polynomial(Lanes x, std::span<const double> for_f32, std::span<const double> for_f64);

// Between a float and the integer with the same bits.
Lanes to_bits(Lanes x);
Lanes from_bits(Lanes bits);
// To the float or the signed integer of the given width, from a float or a signed integer.
Lanes to_float(Lanes x, int width);
Lanes to_integer(Lanes integer, int width);

// Adding this to a small float rounds it to an integer, which then stands in the low bits of the sum.
inline double rounding_shift(Lanes x) { return x.is_f32() ? 0x1.8p23 : 0x1.8p52; }

// A number with twice the precision: the unevaluated sum of its parts.
struct Wide {
  Lanes high;
  Lanes low;
};

// Exact if |a| >= |b|, or if the sum itself is exact.
Wide exact_sum(Lanes a, Lanes b);
// For f64. Exact unless it overflows or underflows.
Wide exact_product(Lanes a, Lanes b);
Wide wide_product(const Wide& a, const Wide& b);

using Tuple = llvm::SmallVector<Lanes, 2>;

// The `usual` values, except in the lanes that are `rare`: those get what `compute` makes of that lane of `inputs`, as
// scalars. Nothing but the test runs when no lane is rare.
Tuple patch_rare_lanes(Lanes rare, const Tuple& usual, const Tuple& inputs,
                       llvm::function_ref<Tuple(const Tuple&)> compute);

}  // namespace axle::lower::lanes
