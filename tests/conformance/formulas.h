// Each composite twice: as the library records it, and as a user would spell it from primitives.
#pragma once

#include <string>

#include "tests/conformance/bounded.h"

namespace axle::conformance {

struct Spellings {
  Bounded library;
  Bounded by_hand;
};

// Each takes floats. Statistics are over at least one axis.
Spellings mean_of(Builder b, const Bounded& x, const AxisList& axes);
Spellings variance_of(Builder b, const Bounded& x, const AxisList& axes);
Spellings logsumexp_of(const Bounded& x, const AxisList& axes);
Spellings softmax_of(const Bounded& x, const std::string& axis);
Spellings log_softmax_of(const Bounded& x, const std::string& axis);
Spellings rms_norm_of(Builder b, const Bounded& x, const Bounded& weight, const std::string& axis);
Spellings layer_norm_of(Builder b, const Bounded& x, const Bounded& weight, const Bounded& bias,
                        const std::string& axis);
// The targets are i32 or i64, and `options.ignore` is set.
Spellings cross_entropy_of(Builder b, const Bounded& logits, const Value& targets, const std::string& axis,
                           const nn::CrossEntropyOptions& options, bool averaged);
Spellings swish_of(Builder b, const Bounded& x);
Spellings gelu_of(Builder b, const Bounded& x);

}  // namespace axle::conformance
