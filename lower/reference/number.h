// What each scalar op and reduction means, one element at a time.
#pragma once

#include <cstdint>
#include <span>

#include <axle/dtype.h>
#include <axle/primitives.h>

namespace axle::lower::reference {

// `real` for the float types, `integer` for the others; a bool is 0 or 1. An f32 keeps the precision of a double until
// it is cast or stored.
union Number {
  double real;
  std::int64_t integer;
};

Number load(DType dtype, const void* data, std::int64_t index);
void store(DType dtype, void* data, std::int64_t index, Number x);

Number cast(DType from, DType to, Number x);
// For every op but cast. `dtype` is that of the last operand. An integer divisor must not be zero.
Number apply(ScalarOp op, DType dtype, std::span<const Number> operands);
// For argmax and argmin, `row` must not be empty.
Number reduce(Reduction reduction, DType dtype, std::span<const Number> row);

}  // namespace axle::lower::reference
