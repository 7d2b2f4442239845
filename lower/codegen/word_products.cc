#include "lower/codegen/word_products.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/TypeUtilities.h>

namespace axle::lower {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

struct Words {
  mlir::ImplicitLocOpBuilder& b;
  const MathFeatures& features;
  // Of a whole x86 vector, or 0.
  std::int64_t bits;

  template <class Op>
  Value with(Value x, std::int64_t number) const {
    return Op::create(b, x, integer_constant(b, x.getType(), number));
  }

  Value as_vector_of(Value x, mlir::Type element) const {
    return mlir::LLVM::BitcastOp::create(b, mlir::VectorType::get(bits / element.getIntOrFloatBitWidth(), element), x);
  }

  Value call(const llvm::Twine& name, mlir::Type result, mlir::ValueRange operands) const {
    return mlir::LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr("llvm.x86." + name), operands).getResult(0);
  }

  Value pairs(Value x, Value y, Value sum) const {
    if (features.bf16_dot && bits != 0) {
      return call("avx512bf16.dpbf16ps." + llvm::Twine(bits), sum.getType(),
                  {sum, as_vector_of(x, b.getBF16Type()), as_vector_of(y, b.getBF16Type())});
    }
    for (const bool is_upper : {true, false}) {
      const auto half = [&](Value word) -> Value {
        return arith::BitcastOp::create(b, sum.getType(),
                                        is_upper ? with<arith::AndIOp>(word, -65536) : with<arith::ShLIOp>(word, 16));
      };
      // The product is exact either way.
      sum = features.fma ? Value(mlir::math::FmaOp::create(b, half(x), half(y), sum))
                         : arith::AddFOp::create(b, arith::MulFOp::create(b, half(x), half(y)), sum);
    }
    return sum;
  }

  // Byte `number` of each element.
  Value byte_of(Value x, std::int64_t number, bool is_signed) const {
    const std::int64_t rest = mlir::getElementTypeOrSelf(x).getIntOrFloatBitWidth() - 8;
    const Value top = with<arith::ShLIOp>(x, rest - 8 * number);
    return is_signed ? with<arith::ShRSIOp>(top, rest) : with<arith::ShRUIOp>(top, rest);
  }

  Value bytes(Value x, Value y, Value sum) const {
    y = with<arith::XOrIOp>(y, 0x80808080);
    if (features.int8_dot && bits != 0) {
      return call("avx512.vpdpbusd." + llvm::Twine(bits), sum.getType(),
                  {sum, as_vector_of(y, b.getI8Type()), as_vector_of(x, b.getI8Type())});
    }
    // The instruction that multiplies bytes without VNNI saturates, so this takes them as 16 bits wide.
    const char* multiply_add = bits == 512 ? "avx512.pmaddw.d.512" : bits == 256 ? "avx2.pmadd.wd" : "sse2.pmadd.wd";
    if (bits != 0) {
      x = as_vector_of(x, b.getI16Type());
      y = as_vector_of(y, b.getI16Type());
    }
    for (int i = 0; i < (bits != 0 ? 2 : 4); ++i) {
      const std::array factors = {byte_of(x, i, true), byte_of(y, i, false)};
      const Value term =
          bits != 0 ? call(multiply_add, sum.getType(), factors) : arith::MulIOp::create(b, factors[0], factors[1]);
      sum = arith::AddIOp::create(b, sum, term);
    }
    return sum;
  }
};

}  // namespace

Value emit_word_products(mlir::ImplicitLocOpBuilder& b, Value x, Value y, Value sum, const MathFeatures& features) {
  const auto vector = mlir::dyn_cast<mlir::VectorType>(sum.getType());
  const std::int64_t bits = vector ? 32 * vector.getNumElements() : 0;
  const Words words = {b, features, bits == features.x86_vector_bits ? bits : 0};
  return mlir::getElementTypeOrSelf(sum).isF32() ? words.pairs(x, y, sum) : words.bytes(x, y, sum);
}

}  // namespace axle::lower
