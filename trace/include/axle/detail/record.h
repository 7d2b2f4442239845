// The library's side of each op, which checks it and records it in the current trace. Nothing here is a template, so a
// program and the library may come from different compilers. An op that fails gives an empty Value.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <axle/detail/arguments.h>
#include <axle/detail/check.h>
#include <axle/primitives.h>

namespace axle::detail::record {

Value map(const Call& call, ScalarOp op, const List<Operand>& operands);
Value cast(const Call& call, Value x, DType to);
Value reduce(const Call& call, Reduction reduction, Value x, const AxisList& axes);
Value dot(const Call& call, Value a, Value b, const AxisList& axes);
Value dot_as(const Call& call, Value a, Value b, const AxisList& axes, DType to);
Value gather(const Call& call, Value table, Value ids, std::string_view axis);
Value scatter_add(const Call& call, Value base, Value ids, Value updates, std::string_view axis);
Value scatter(const Call& call, Value base, Value ids, Value updates, std::string_view axis);
Value cumsum(const Call& call, Value x, std::string_view axis);
Value top_k(const Call& call, Value x, std::string_view axis, const Dim& best);
Value at(const Call& call, Value x, std::string_view axis, const Operand& index);
Value slice(const Call& call, Value x, const Dim& part, const Operand& start);
Value split(const Call& call, Value x, std::string_view axis, const DimList& parts);
Value merge(const Call& call, Value x, std::string_view axis, const AxisList& parts);
Value rename(const Call& call, Value x, std::string_view from, std::string_view to);
Value order(const Call& call, Value x, const AxisList& axes);
Value broadcast(const Call& call, Value x, const DimList& dims);
Value write(const Call& call, Value x, Value part, std::string_view axis, const Operand& start);
Value concat(const Call& call, std::string_view axis, const List<Value>& parts);
Value grad(const Call& call, Value loss, Value x);
std::vector<Value> grads(const Call& call, Value loss, const List<Value>& xs);
Value convert(const Call& call, Value x, const rules::Signature& to);
Dim dim(const Call& call, Value x, std::string_view axis);

Value mean(const Call& call, Value x, const AxisList& axes);
Value variance(const Call& call, Value x, const AxisList& axes);
Value logsumexp(const Call& call, Value x, const AxisList& axes);

// Adds a number to the bytes of a constant.
void append_element(const Call& call, std::string& bytes, DType dtype, const Number& number);

// Each is empty if the option is not given, or is given wrongly.
std::optional<bool> bool_option(const Call& call, std::string_view key);
std::optional<i64> integer_option(const Call& call, std::string_view key, i64 least, i64 greatest);
std::optional<double> float_option(const Call& call, std::string_view key, DType dtype);
std::optional<std::string> string_option(const Call& call, std::string_view key);
void fixed_option(const Call& call, std::string_view key, std::string_view only);

}  // namespace axle::detail::record
