// Turns the numbers and dims that users write into the graph's.
#pragma once

#include <optional>
#include <vector>

#include <axle/detail/arguments.h>
#include <axle/graph.h>
#include <axle/infer.h>

namespace axle::detail {

// The number in that element type, if it is of a kind and size to fit.
std::optional<graph::Full> fit(const Number& number, DType dtype);
// As `fit`, but a number that does not fit is the current trace's error.
std::optional<graph::Full> fit_or_fail(const Call& call, const Number& number, DType dtype);

// The dims, with an origin for each `up_to`. Arithmetic on dynamic extents, other than the products that
// merging gives, is the current trace's error.
std::vector<Dim> settle(const Call& call, const DimList& dims);

}  // namespace axle::detail
