#include "lower/codegen/scalar_ops.h"

#include <axle/philox.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/TypeUtilities.h>

namespace axle::lower {
namespace {

namespace arith = mlir::arith;
using FloatTest = arith::CmpFPredicate;
using IntegerTest = arith::CmpIPredicate;
using mlir::Value;

Value constant(mlir::ImplicitLocOpBuilder& b, mlir::Type type, mlir::TypedAttr element) {
  const auto vector = mlir::dyn_cast<mlir::VectorType>(type);
  return arith::ConstantOp::create(b, vector ? mlir::SplatElementsAttr::get(vector, element) : element);
}

bool is_unsigned(DType dtype) { return dtype == DType::u8 || dtype == DType::boolean; }

class Emitter {
 public:
  Emitter(mlir::ImplicitLocOpBuilder& b, const MathFeatures& features) : b_(b), features_(features) {}

  Value emit(const ScalarOpCall& call, mlir::ValueRange x) {
    if (call.op == ScalarOp::cast) return cast(x[0], call.from, call.to);
    if (call.op == ScalarOp::where) return select(x[0], x[1], x[2]);
    if (call.op == ScalarOp::philox) return philox_block(x[0], x[1], x[2]);
    if (!is_float(call.from)) return on_integers(call.op, is_unsigned(call.from), x.front(), x.back());
    if (!is_narrow_float(call.from)) return on_floats(call, x);
    auto wide = llvm::map_to_vector(x, [&](Value operand) { return widen(operand, call.from); });
    // LLVM would round in f16 instead, which x86 does one element at a time.
    if (features_.x86_vector_bits > 0 && call.from == DType::f16 &&
        (call.op == ScalarOp::round || call.op == ScalarOp::floor))
      wide[0] =
          mlir::LLVM::CallIntrinsicOp::create(b_, wide[0].getType(), b_.getStringAttr("llvm.arithmetic.fence"), wide)
              .getResult(0);
    const Value result = on_floats(call, wide);
    return call.to == DType::boolean ? result : narrow(result, call.to);
  }

 private:
  template <class Op, class... Arguments>
  Value make(Arguments... arguments) {
    return Op::create(b_, arguments...);
  }
  template <class Op>
  Value convert(Value x, mlir::Type element) {
    return Op::create(b_, shaped_like(x.getType(), element), x);
  }
  Value select(Value condition, Value x, Value y) { return make<arith::SelectOp>(condition, x, y); }
  Value test(FloatTest predicate, Value x, Value y) { return make<arith::CmpFOp>(predicate, x, y); }
  Value test(IntegerTest predicate, Value x, Value y) { return make<arith::CmpIOp>(predicate, x, y); }
  Value integer(Value like, std::int64_t value) { return integer_constant(b_, like.getType(), value); }
  Value real(Value like, double value) {
    return constant(b_, like.getType(), b_.getFloatAttr(mlir::getElementTypeOrSelf(like), value));
  }
  Value is_nan(Value x) { return test(FloatTest::UNO, x, x); }

  Value on_floats(const ScalarOpCall& call, mlir::ValueRange operands) {
    const Value x = operands.front();
    const Value y = operands.back();
    switch (call.op) {
      case ScalarOp::add:
        return make<arith::AddFOp>(x, y);
      case ScalarOp::subtract:
        return make<arith::SubFOp>(x, y);
      case ScalarOp::multiply:
        return make<arith::MulFOp>(x, y);
      case ScalarOp::divide:
        return make<arith::DivFOp>(x, y);
      case ScalarOp::maximum:
      case ScalarOp::minimum: {
        if (call.loose && features_.nvptx)
          return call.op == ScalarOp::maximum ? make<arith::MaxNumFOp>(x, y) : make<arith::MinNumFOp>(x, y);
        // This is x86's instruction, which gives y if either is NaN.
        const Value picked = select(test(call.op == ScalarOp::maximum ? FloatTest::OGT : FloatTest::OLT, x, y), x, y);
        return call.loose ? picked : select(is_nan(x), x, picked);
      }
      case ScalarOp::equal:
        return test(FloatTest::OEQ, x, y);
      case ScalarOp::not_equal:
        return test(FloatTest::UNE, x, y);
      case ScalarOp::less:
        return test(FloatTest::OLT, x, y);
      case ScalarOp::less_equal:
        return test(FloatTest::OLE, x, y);
      case ScalarOp::greater:
        return test(FloatTest::OGT, x, y);
      case ScalarOp::greater_equal:
        return test(FloatTest::OGE, x, y);
      case ScalarOp::negate:
        return make<arith::NegFOp>(x);
      case ScalarOp::abs:
        return make<mlir::math::AbsFOp>(x);
      case ScalarOp::sqrt:
        return make<mlir::math::SqrtOp>(x);
      case ScalarOp::floor:
        return make<mlir::math::FloorOp>(x);
      case ScalarOp::round:
        return make<mlir::math::RoundEvenOp>(x);
      case ScalarOp::is_nan:
        return is_nan(x);
      default:
        return emit_math(b_, call.op, operands, features_, call.loose);
    }
  }

  Value on_integers(ScalarOp op, bool is_unsigned, Value x, Value y) {
    const IntegerTest less = is_unsigned ? IntegerTest::ult : IntegerTest::slt;
    const IntegerTest less_equal = is_unsigned ? IntegerTest::ule : IntegerTest::sle;
    switch (op) {
      case ScalarOp::add:
        return make<arith::AddIOp>(x, y);
      case ScalarOp::subtract:
        return make<arith::SubIOp>(x, y);
      case ScalarOp::multiply:
        return make<arith::MulIOp>(x, y);
      case ScalarOp::divide:
      case ScalarOp::remainder:
        return divide(op == ScalarOp::remainder, is_unsigned, x, y);
      case ScalarOp::maximum:
        return select(test(less, x, y), y, x);
      case ScalarOp::minimum:
        return select(test(less, x, y), x, y);
      case ScalarOp::equal:
        return test(IntegerTest::eq, x, y);
      case ScalarOp::not_equal:
        return test(IntegerTest::ne, x, y);
      case ScalarOp::less:
        return test(less, x, y);
      case ScalarOp::less_equal:
        return test(less_equal, x, y);
      case ScalarOp::greater:
        return test(less, y, x);
      case ScalarOp::greater_equal:
        return test(less_equal, y, x);
      case ScalarOp::logical_and:
        return make<arith::AndIOp>(x, y);
      case ScalarOp::logical_or:
        return make<arith::OrIOp>(x, y);
      case ScalarOp::logical_not:
        return make<arith::XOrIOp>(x, integer(x, 1));
      case ScalarOp::shift_right:
        return make<arith::ShRUIOp>(x, make<arith::AndIOp>(y, integer(y, 63)));
      case ScalarOp::negate:
        return make<arith::SubIOp>(integer(x, 0), x);
      default:
        return select(test(less, x, integer(x, 0)), make<arith::SubIOp>(integer(x, 0), x), x);  // abs
    }
  }

  Value divide(bool wants_remainder, bool is_unsigned, Value x, Value y) {
    y = select(test(IntegerTest::eq, y, integer(y, 0)), integer(y, 1), y);
    if (is_unsigned) return wants_remainder ? make<arith::RemUIOp>(x, y) : make<arith::DivUIOp>(x, y);
    // The least integer over -1 must wrap, where the instruction traps.
    const Value negates = test(IntegerTest::eq, y, integer(y, -1));
    y = select(negates, integer(y, 1), y);
    if (wants_remainder) return make<arith::RemSIOp>(x, y);
    return select(negates, make<arith::SubIOp>(integer(x, 0), x), make<arith::DivSIOp>(x, y));
  }

  // Each word is the low half of an i64, whose high half may hold anything, since the multiplier ignores it.
  Value philox_block(Value key, Value low, Value high) {
    const auto upper = [&](Value x) { return make<arith::ShRUIOp>(x, integer(x, 32)); };
    const auto lower = [&](Value x) { return make<arith::AndIOp>(x, integer(x, 0xffffffff)); };
    const std::array keys = {key, upper(key)};
    std::array x = {low, upper(low), high, upper(high)};
    for (std::int64_t round = 0; round < philox::rounds; ++round) {
      const auto times = [&](Value word, int i) {
        return make<arith::MulIOp>(lower(word), integer(word, philox::multipliers[i]));
      };
      const auto mix = [&](Value product, Value word, int i) {
        const Value round_key = make<arith::AddIOp>(keys[i], integer(key, round * philox::key_steps[i]));
        return make<arith::XOrIOp>(make<arith::XOrIOp>(upper(product), word), round_key);
      };
      const Value p = times(x[0], 0);
      const Value q = times(x[2], 1);
      x = {mix(q, x[1], 0), q, mix(p, x[3], 1), p};
    }
    return make<arith::OrIOp>(lower(x[0]), make<arith::ShLIOp>(x[1], integer(key, 32)));
  }

  Value widen(Value bits, DType from) {
    if (from == DType::f16)
      return convert<arith::ExtFOp>(convert<arith::BitcastOp>(bits, b_.getF16Type()), b_.getF32Type());
    const Value wide = convert<arith::ExtUIOp>(bits, b_.getI32Type());
    return convert<arith::BitcastOp>(make<arith::ShLIOp>(wide, integer(wide, 16)), b_.getF32Type());
  }

  // A CPU's instructions that narrow to bf16 flush subnormals, so this rounds the bits itself.
  Value narrow(Value x, DType to) {
    if (to == DType::f16 || features_.nvptx) {
      const mlir::Type type = to == DType::f16 ? b_.getF16Type() : b_.getBF16Type();
      return convert<arith::BitcastOp>(convert<arith::TruncFOp>(x, type), b_.getI16Type());
    }
    const Value bits = convert<arith::BitcastOp>(x, b_.getI32Type());
    const Value is_odd = make<arith::AndIOp>(make<arith::ShRUIOp>(bits, integer(bits, 16)), integer(bits, 1));
    const Value rounded = make<arith::AddIOp>(make<arith::AddIOp>(bits, integer(bits, 0x7fff)), is_odd);
    const Value kept = select(is_nan(x), integer(bits, 0x7fc00000), rounded);
    return convert<arith::TruncIOp>(make<arith::ShRUIOp>(kept, integer(bits, 16)), b_.getI16Type());
  }

  // An f64 as the f32 beside it whose last bit is odd, unless it is exact. Rounding that again is rounding once.
  Value round_to_odd(Value x) {
    const Value nearest = convert<arith::TruncFOp>(x, b_.getF32Type());
    const Value back = convert<arith::ExtFOp>(nearest, b_.getF64Type());
    const Value bits = convert<arith::BitcastOp>(nearest, b_.getI32Type());
    const Value went_up = test(FloatTest::OGT, make<mlir::math::AbsFOp>(back), make<mlir::math::AbsFOp>(x));
    const Value odd =
        make<arith::OrIOp>(select(went_up, make<arith::SubIOp>(bits, integer(bits, 1)), bits), integer(bits, 1));
    return select(test(FloatTest::ONE, back, x), convert<arith::BitcastOp>(odd, b_.getF32Type()), nearest);
  }

  // The same for an i64 that is too long for an f64.
  Value round_integer_to_odd(Value x) {
    constexpr std::int64_t unit = 1 << 11;
    constexpr std::int64_t exact = std::int64_t{1} << 53;
    const Value low = make<arith::AndIOp>(x, integer(x, unit - 1));
    const Value odd = make<arith::OrIOp>(make<arith::SubIOp>(x, low), integer(x, unit));
    const Value is_long = test(IntegerTest::ugt, make<arith::AddIOp>(x, integer(x, exact)), integer(x, 2 * exact));
    return select(make<arith::AndIOp>(is_long, test(IntegerTest::ne, low, integer(x, 0))), odd, x);
  }

  Value saturate(Value x, DType to) {
    const mlir::Type type = register_type(b_.getContext(), to);
    const std::int64_t bits = 8 * size_of(to);
    const std::int64_t least = is_unsigned(to) ? 0 : llvm::minIntN(bits);
    const std::int64_t greatest =
        is_unsigned(to) ? static_cast<std::int64_t>(llvm::maxUIntN(bits)) : llvm::maxIntN(bits);
    Value result = is_unsigned(to) ? convert<arith::FPToUIOp>(x, type) : convert<arith::FPToSIOp>(x, type);
    result = select(test(FloatTest::OLE, x, real(x, static_cast<double>(least))), integer(result, least), result);
    result = select(test(FloatTest::OGE, x, real(x, static_cast<double>(greatest))), integer(result, greatest), result);
    return select(is_nan(x), integer(result, 0), result);
  }

  Value cast(Value x, DType from, DType to) {
    if (from == to) return x;
    if (is_narrow_float(from)) return cast(widen(x, from), DType::f32, to);
    if (is_narrow_float(to)) {
      if (from == DType::i64) x = round_integer_to_odd(x);
      const bool fits_f32 = from == DType::f32 || size_of(from) == 1;
      return narrow(fits_f32 ? cast(x, from, DType::f32) : round_to_odd(cast(x, from, DType::f64)), to);
    }
    if (to == DType::boolean)
      return is_float(from) ? test(FloatTest::UNE, x, real(x, 0)) : test(IntegerTest::ne, x, integer(x, 0));
    const mlir::Type type = register_type(b_.getContext(), to);
    if (is_float(from)) {
      if (!is_float(to)) return saturate(x, to);
      return to == DType::f64 ? convert<arith::ExtFOp>(x, type) : convert<arith::TruncFOp>(x, type);
    }
    if (is_float(to)) return is_unsigned(from) ? convert<arith::UIToFPOp>(x, type) : convert<arith::SIToFPOp>(x, type);
    if (mlir::getElementTypeOrSelf(x) == type) return x;
    if (size_of(to) < size_of(from)) return convert<arith::TruncIOp>(x, type);
    return is_unsigned(from) ? convert<arith::ExtUIOp>(x, type) : convert<arith::ExtSIOp>(x, type);
  }

  mlir::ImplicitLocOpBuilder& b_;
  const MathFeatures& features_;
};

}  // namespace

mlir::Type register_type(mlir::MLIRContext* context, DType dtype) {
  if (dtype == DType::f64) return mlir::Float64Type::get(context);
  if (dtype == DType::f32) return mlir::Float32Type::get(context);
  return mlir::IntegerType::get(context, dtype == DType::boolean ? 1 : 8 * size_of(dtype));
}

mlir::Type shaped_like(mlir::Type shape, mlir::Type element) {
  const auto vector = mlir::dyn_cast<mlir::VectorType>(shape);
  return vector ? mlir::VectorType::get(vector.getShape(), element) : element;
}

Value integer_constant(mlir::ImplicitLocOpBuilder& b, mlir::Type type, std::int64_t value) {
  const mlir::Type element = mlir::getElementTypeOrSelf(type);
  return constant(b, type, b.getIntegerAttr(element, llvm::APInt(64, value).trunc(element.getIntOrFloatBitWidth())));
}

Value emit_scalar_op(mlir::ImplicitLocOpBuilder& b, const ScalarOpCall& call, mlir::ValueRange operands,
                     const MathFeatures& features) {
  return Emitter(b, features).emit(call, operands);
}

}  // namespace axle::lower
