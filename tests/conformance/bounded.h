// Running error analysis. Beside each value, the traced program computes how far a correct target may be from the
// reference in each element, so that results can be compared tightly whatever the program and the data.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <axle/axle.h>

namespace axle::conformance {

using AxisList = std::vector<std::string>;

struct Bounded {
  Value value;
  // An f64 with the value's axes; infinite where anything may happen. Without it, every target must agree exactly.
  std::optional<Value> error = std::nullopt;
};

inline DType dtype_in(const Bounded& x) { return x.value.type().dtype; }

// The op as a trace program spells it. Not for cast.
Value spell(ScalarOp op, const std::vector<Value>& operands);

// Whether a small change of an operand can change the result by much. Such ops need exact operands.
bool is_discontinuous(ScalarOp op);

Bounded bounded_map(ScalarOp op, const std::vector<Bounded>& operands);
// To a float type, or else of an exact value.
Bounded bounded_cast(const Bounded& x, DType to);
// For argmax and argmin, of an exact value.
Bounded bounded_reduce(Reduction reduction, const Bounded& x, const AxisList& axes);
// `to` is the operands' type or a wider one.
Bounded bounded_dot(const Bounded& a, const Bounded& b, const AxisList& axes, DType to);

// For an op each of whose results is a sum of some elements of its operands, taken in any order.
Bounded bounded_sums(const std::vector<Bounded>& operands, const std::function<Value(const std::vector<Value>&)>& op);

// For what only moves elements: gathers and views.
template <class Move>
Bounded moved(const Bounded& x, const Move& move) {
  return {move(x.value), x.error ? std::optional<Value>(move(*x.error)) : std::nullopt};
}

// A composite's result, with a bound derived from that of the same formula in primitives.
Bounded bounded_like(const Value& composite, const Bounded& spelled);

}  // namespace axle::conformance
