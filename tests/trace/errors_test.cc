// The text and the line of every trace error. Each compiler notes source lines in its own way, so both compile this.
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <axle/axle.h>
#include <axle/limits.h>
#include <axle/tracing.h>
#include <gmock/gmock.h>

namespace axle {
namespace {

using testing::StartsWith;

constexpr Axis<"batch"> batch;
constexpr Axis<"token"> token;
constexpr Axis<"key"> key;

struct Given {
  Builder b;
  Tensor<f32, "batch", "token"> x = b.input<f32>("x", batch = 2, token = up_to(5));
  Tensor<f32, "batch"> three = b.input<f32>("three", batch = 3);
  Tensor<i32, "batch"> ids = b.input<i32>("ids", batch = 2);
  Value v = x;
};

std::string message_of(const absl::StatusOr<graph::Graph>& graph) { return std::string(graph.status().message()); }

std::string error_of(const std::function<void(Given&)>& mistake) {
  const auto body = [&](Builder b) {
    Given given = {b};
    mistake(given);
    b.output("last", given.x);
  };
  return message_of(trace("m", body));
}

std::string at(int line) { return std::string(__FILE__) + ":" + std::to_string(line) + ": "; }

// Each statement must stay on one line, which is the line that its error names.
// clang-format off
#define MISTAKE(...) { const int line = __LINE__; const std::string error = error_of([&](Given& g) { __VA_ARGS__; });
#define GIVES(text) EXPECT_THAT(error, StartsWith(at(line) + (text))); }

TEST(TraceErrors, OfWindows) {
  MISTAKE(window(g.v, "row", key = 3))
  GIVES("AxisNotFound in window: there is no axis 'row'")
  MISTAKE(window(g.x, token, key = 0))
  GIVES("InvalidExtent in window: the taps are key = 0; give a static extent of 1 or more")
  MISTAKE(window(g.x, token, key = up_to(3)))
  GIVES("InvalidExtent in window: the taps are key = ")
  MISTAKE(window(g.x, token, key = 3, {.stride = 0}))
  GIVES("InvalidArgument in window: stride is 0; give a number from 1 to 2147483647")
  MISTAKE(window(g.x, token, key = 3, {.padding_after = -1}))
  GIVES("InvalidArgument in window: padding_after is -1")
  MISTAKE(window(g.x, token, key = 3, {.stride = 9, .padding = limits::extent}))
  GIVES("LimitExceeded in window: ")
  MISTAKE(window(g.x, token, key = 3, {.dilation = 3}))
  GIVES("InvalidExtent in window: a window over 7 elements is longer than axis 'token' with its padding")
  MISTAKE(window(g.ids, batch, key = 1, {.fill = 0.5}))
  GIVES("DTypeMismatch in window: the floating number 0.5 does not fit i32")
}

std::pair<Value, Value> keep(Value carry, Value x) { return {carry, x}; }

void nest_scans(Value xs, int depth) {
  scan(batch, xs, xs, [&](Value carry, Value x) {
    if (depth > 1) nest_scans(xs, depth - 1);
    return keep(carry, x);
  });
}

TEST(TraceErrors, OfScans) {
  using Values = std::vector<Value>;
  MISTAKE(scan(key, g.v, g.v, keep))
  GIVES("AxisNotFound in scan: there is no axis 'key'")
  MISTAKE(scan(batch, g.v, Values{g.x, g.three}, [](Value c, const Values& x) { return keep(c, x[0]); }))
  GIVES("ShapeMismatch in scan: axis 'batch' has the extents 3 and 2")
  MISTAKE(scan(batch, g.v, Values{}, [](Value c, const Values&) { return keep(c, c); }))
  GIVES("InvalidArgument in scan: there is nothing to run along; to count steps, pass an iota")
  MISTAKE(scan(token, g.three, g.x, [](Value c, Value x) { return keep(x, c); }))
  GIVES("ShapeMismatch in scan: axis 'batch' has the extents 3 and 2")
  MISTAKE(scan(token, Values{}, g.x, [](const Values&, Value x) { return std::pair{Values{x}, x}; }))
  GIVES("InvalidArgument in scan: the body takes 0 carries and gives 1; give one for each")
  MISTAKE(Value seen; scan(token, g.v, g.v, [&](Value c, Value x) { return keep(c, seen = x); }); exp(seen))
  GIVES("InvalidValue in exp: f32[batch = 2] exists only within a step of the scan at line " + std::to_string(line) +
        "; have the body give it as a carry or a y")
  MISTAKE(scan(token, g.v, g.v, [&](Value c, Value x) { g.b.output("x1", x); return keep(c, x); }))
  GIVES("InvalidValue in output: f32[batch = 2] exists only within a step")
  MISTAKE(scan(token, g.v, g.v, [&](Value c, Value x) { g.b.update(g.b.state_like("s", x), x); return keep(c, x); }))
  GIVES("InvalidValue in update: f32[batch = 2] exists only within a step")
  MISTAKE(grad(sum(scan(token, g.three, g.v, keep).ys), g.three))
  GIVES("InvalidValue in grad: the loss does not depend on \"three\"")
  EXPECT_EQ(error_of([](Given& g) { nest_scans(g.x, limits::nesting); }), "");
  EXPECT_THAT(error_of([](Given& g) { nest_scans(g.x, limits::nesting + 1); }),
              testing::HasSubstr("LimitExceeded in scan: the nesting of scans is past the limit of 64"));
}

TEST(TraceErrors, OfTraining) {
  MISTAKE(grad(g.v, g.v))
  GIVES("ShapeMismatch in grad: the loss has axis 'batch'")
  MISTAKE(grad(sum(g.x), g.x, g.three))
  GIVES("InvalidValue in grad: the loss does not depend on \"three\", f32[batch = 3], or only through integers, "
        "comparisons or stop_gradient; leave it out")
  MISTAKE(grad(sum(stop_gradient(g.x) + cast<f32>(g.x > 0)), g.x))
  GIVES("InvalidValue in grad: the loss does not depend on \"x\"")
  MISTAKE(g.b.param<f32>("w", init::he(key), batch = 2))
  GIVES("AxisNotFound in param: there is no axis 'key'")
  MISTAKE(g.b.param<i32>("w", init::normal(), batch = 2))
  GIVES("DTypeMismatch in param: expected floats, found i32")
  MISTAKE(g.b.param<f32>("w", init::uniform(2, 1)))
  GIVES("InvalidArgument in param: the initialiser is uniform from 2 to 1; give finite ends, the lower first")
  MISTAKE(g.b.param<f32>("w", init::constant(1)); g.b.param<f32>("w", init::constant(2)))
  GIVES("DuplicateName in param: param \"w\" is declared with two initialisers")
  MISTAKE(nn::dropout(g.b, g.x, 1.5))
  GIVES("InvalidArgument in nn::dropout: p is 1.5; keep it from 0 to 1")
  MISTAKE(optim::minimize(g.b, sum(g.x), optim::Adam{}))
  GIVES("InvalidArgument in optim::minimize: there is no param to train")
  MISTAKE(optim::minimize(g.b, g.b.param<f32>("w"), optim::Adam{.beta1 = 1}))
  GIVES("InvalidArgument in optim::minimize: beta1 is 1; make it at least 0 and below 1")
  MISTAKE(optim::apply(g.b, {g.x}, {g.x}, optim::SGD{}))
  GIVES("InvalidValue in optim::apply: \"x\", f32[batch = 2, token = up_to(5)] is no float param")
  MISTAKE(optim::apply(g.b, {g.b.param<f32>("w", batch = 2)}, {g.three}, optim::SGD{}))
  GIVES("ShapeMismatch in optim::apply: axis 'batch' has the extents")
}

TEST(TraceErrors, NameKindLineOperandsAndFix) {
  MISTAKE(g.x + g.three)
  GIVES("ShapeMismatch in operator+: axis 'batch' has the extents 2 and 3; given f32[batch = 2, token = up_to(5)] and "
        "f32[batch = 3]; make them equal or rename one")
  MISTAKE(maximum(g.v, rename(g.three, batch, key)))
  GIVES("ShapeMismatch in maximum: no operand has both axis 'batch' and axis 'key'; given "
        "f32[batch = 2, token = up_to(5)] and f32[key = 3]; give one operand all the axes with broadcast")
  MISTAKE(sum(g.v, "key"))
  GIVES("AxisNotFound in sum: there is no axis 'key'; given f32[batch = 2, token = up_to(5)]; name an axis that it has")
  MISTAKE(g.x * rename(g.b.input<f32>("k", key = up_to(5)), key, token))
  GIVES("ShapeMismatch in operator*: axis 'token' has the extents up_to(token, 5) and up_to(key, 5)")
}

TEST(TraceErrors, OfScatterAndTopK) {
  MISTAKE(top_k(g.x, token, key = 6))
  GIVES("InvalidExtent in top_k: key = 6 is more than axis 'token' holds; given f32[batch = 2, token = up_to(5)]; "
        "take at most 5")
  MISTAKE(top_k(g.x, token, key = -1)) GIVES("InvalidExtent in top_k: key = -1 is negative")
  MISTAKE(scatter(g.x, g.ids, g.three, token)) GIVES("ShapeMismatch in scatter: axis 'batch' has the extents 2 and 3")
  MISTAKE(scatter_add(g.v, g.ids, g.v, token))
  GIVES("ShapeMismatch in scatter_add: axis 'token' is missing from what the ids pick")
  MISTAKE(g.b.scope("h").has_weight("bias"))
  GIVES("InvalidOption in has_weight: there are no weights in which to look for \"h.bias\"; give --weights")
}

TEST(TraceErrors, EveryFormOfCallKnowsItsLine) {
  MISTAKE(g.v = (g.three == g.x)) GIVES("ShapeMismatch in operator==")
  MISTAKE(g.x += g.three) GIVES("ShapeMismatch in operator+=")
  MISTAKE(g.three += g.b.full(1, DType::f32, {batch = 3, key = 2})) GIVES("ShapeMismatch in operator+=: axis 'key'")
  MISTAKE(!g.v) GIVES("DTypeMismatch in operator!: expected bool, found f32")
  MISTAKE(exp(Value(g.ids))) GIVES("DTypeMismatch in exp: expected floats, found i32")
  MISTAKE(where(g.v, 1, 2)) GIVES("DTypeMismatch in where: expected a bool condition")
  MISTAKE(max(g.v, {"token", "token"})) GIVES("DuplicateAxis in max: axis 'token' would appear twice")
  MISTAKE(sum(g.v > 0)) GIVES("DTypeMismatch in sum")
  MISTAKE(mean(Value(g.ids))) GIVES("DTypeMismatch in mean: expected floats, found i32")
  MISTAKE(logsumexp(g.v, key)) GIVES("AxisNotFound in logsumexp")
  MISTAKE(argmax(g.b.full<f32>(0, key = 0), key)) GIVES("InvalidExtent in argmax: axis 'key' is empty")
  MISTAKE(gather(g.v, g.three, token)) GIVES("DTypeMismatch in gather: expected i32 or i64 ids")
  MISTAKE(rename(g.v, "token", "batch")) GIVES("DuplicateAxis in rename")
  MISTAKE(order(g.v, token)) GIVES("ShapeMismatch in order: axis 'batch' is missing from the order")
  MISTAKE(broadcast(g.x, key = -1)) GIVES("InvalidExtent in broadcast: key = -1 is negative")
  MISTAKE(g.v.dim(key)) GIVES("AxisNotFound in dim: there is no axis 'key'")
  MISTAKE(g.v.as<f32, "batch">()) GIVES("ShapeMismatch in as: axis 'token' is missing from the declared type")
  MISTAKE(g.v.as<f16, "batch", "token">()) GIVES("DTypeMismatch in as: element types f32 and f16 differ")
  MISTAKE(g.b.output("y", g.v, "token", "key")) GIVES("AxisNotFound in output")
  MISTAKE(g.b.input("y", DType::f32, {{"a", 1}, {"a", 1}})) GIVES("DuplicateAxis in input")
}

TEST(TraceErrors, Dots) {
  MISTAKE(dot(g.v, g.three, token))
  GIVES("AxisNotFound in dot: an operand has no axis 'token'; given f32[batch = 2, token = up_to(5)] and "
        "f32[batch = 3]; name only axes that both have")
  MISTAKE(dot(g.x, g.three, batch)) GIVES("ShapeMismatch in dot: axis 'batch' has the extents 2 and 3")
  MISTAKE(dot(g.x, g.three)) GIVES("ShapeMismatch in dot: axis 'batch' has the extents 2 and 3")
  MISTAKE(dot(g.v, g.ids, {"batch"})) GIVES("DTypeMismatch in dot: element types f32 and i32 differ")
  MISTAKE(dot(g.v > 0, g.v > 0)) GIVES("DTypeMismatch in dot: expected integers or floats, found bool")
  MISTAKE(dot<bf16>(g.v, g.v, {"batch"})) GIVES("DTypeMismatch in dot: products of f32 cannot be summed as bf16")
  const auto bytes = [](Given& g, i64 keys) { return g.b.full<i8>(1, batch = 2, key = keys); };
  EXPECT_EQ(error_of([&](Given& g) { dot<i32>(bytes(g, 65'536), bytes(g, 65'536), batch, key); }), "");
  MISTAKE(dot<i32>(bytes(g, 65'537), bytes(g, 65'537), batch, key))
  GIVES("LimitExceeded in dot: a sum of 131074 products is past the int8 dot length limit of 131072")
}

TEST(TraceErrors, SplitsAndMerges) {
  MISTAKE(split(g.three, batch, key = 2, token = 2))
  GIVES("ShapeMismatch in split: the parts of axis 'batch' multiply to 4; given f32[batch = 3]; make them multiply to "
        "its extent")
  MISTAKE(split(g.x, token, key = 5, token = 1))
  GIVES("ShapeMismatch in split: the parts of axis 'token' multiply to 5; given f32[batch = 2, token = up_to(5)]; a "
        "dynamic axis splits only into the extents that were merged into it")
  MISTAKE(split(g.three, batch, key = -1, token = -3)) GIVES("InvalidExtent in split: key = -1 is negative")
  MISTAKE(split(g.v, "batch", {{"token", 2}})) GIVES("DuplicateAxis in split: axis 'token' would appear twice")
  MISTAKE(split(g.v, "batch")) GIVES("InvalidArgument in split: the axis has no parts")
  MISTAKE(merge(g.v, key, "batch", "head")) GIVES("AxisNotFound in merge: there is no axis 'head'")
  MISTAKE(merge(g.v, key, {"batch", "batch"})) GIVES("DuplicateAxis in merge: axis 'batch' would appear twice")
  MISTAKE(merge(broadcast(g.three, key = 1 << 30), key, batch, key)) GIVES("LimitExceeded in merge: key = 3221225472")
}

TEST(TraceErrors, Slices) {
  MISTAKE(slice(g.three, batch = 2, 2))
  GIVES("IndexOutOfRange in slice: a slice of 2 from 2 is outside axis 'batch'; given f32[batch = 3]; count from 0")
  MISTAKE(slice(g.x, token = 6, g.ids)) GIVES("IndexOutOfRange in slice: the slice token = 6 is longer than its axis")
  MISTAKE(slice(g.x, token = -1, 0)) GIVES("InvalidExtent in slice: token = -1 is negative")
  MISTAKE(slice(g.v, key = 1, 0)) GIVES("AxisNotFound in slice: there is no axis 'key'")
  MISTAKE(slice(g.v, batch = 1, g.ids)) GIVES("DuplicateAxis in slice: the position along axis 'batch' has that axis")
  MISTAKE(slice(g.x, token = 1, cast<i32>(g.three))) GIVES("ShapeMismatch in slice: axis 'batch' has the extents 2 and 3")
  MISTAKE(axle::at(g.x, token, 5)) GIVES("IndexOutOfRange in at: the index 5 is outside axis 'token'")
  MISTAKE(axle::at(g.x, token, -1)) GIVES("IndexOutOfRange in at: the index -1 is outside axis 'token'")
  MISTAKE(axle::at(g.x, batch, 1LL << 32)) GIVES("IndexOutOfRange in at: the index 4294967296 is outside axis 'batch'")
  MISTAKE(axle::at(g.v, token, 1.0)) GIVES("DTypeMismatch in at: expected i32 or i64 ids, found f32")
}

TEST(TraceErrors, LayersSpeakInTheirOwnName) {
  MISTAKE(nn::embedding(g.v, g.ids, key)) GIVES("AxisNotFound in nn::embedding")
  MISTAKE(nn::softmax(g.x, "key")) GIVES("AxisNotFound in nn::softmax")
  MISTAKE(nn::sigmoid(Value(g.ids))) GIVES("DTypeMismatch in nn::sigmoid")
  MISTAKE(nn::sparse_cross_entropy(g.v, g.three, token))
  GIVES("DTypeMismatch in nn::sparse_cross_entropy: expected integer targets, found f32")
  MISTAKE(nn::sparse_cross_entropy(g.v, g.ids, batch))
  GIVES("ShapeMismatch in nn::sparse_cross_entropy: axis 'token' is missing from the targets")
  MISTAKE(nn::sparse_cross_entropy_mean(g.x, cast<i32>(g.three), token))
  GIVES("ShapeMismatch in nn::sparse_cross_entropy_mean: axis 'batch' has the extents 2 and 3")
  MISTAKE(nn::sparse_cross_entropy_mean(g.x, g.ids, token, {.smoothing = 1.5}))
  GIVES("InvalidArgument in nn::sparse_cross_entropy_mean: smoothing is 1.5; keep it from 0 to 1")
  MISTAKE(nn::sparse_cross_entropy(g.x, g.ids, token, {.ignore = 0.5}))
  GIVES("InvalidArgument in nn::sparse_cross_entropy: ignore is 0.5; make it an integer")
  MISTAKE(nn::rms_norm(g.x, g.three, batch))
  GIVES("ShapeMismatch in nn::rms_norm: axis 'batch' has the extents 2 and 3")
  MISTAKE(nn::layer_norm(g.three, g.three, g.three, batch, {.eps = 0}))
  GIVES("InvalidArgument in nn::layer_norm: eps is 0; make it positive and finite")
}

TEST(TraceErrors, NumbersMustFit) {
  MISTAKE(Value(g.ids) * 2.0) GIVES("DTypeMismatch in operator*: a floating number cannot become i32")
  MISTAKE(2147483648 + g.ids) GIVES("DTypeMismatch in operator+: the number 2147483648 does not fit i32")
  MISTAKE(g.v = (cast<u8>(g.ids) == -1)) GIVES("DTypeMismatch in operator==: the number -1 does not fit u8")
  MISTAKE(cast<i64>(g.ids) + ~0ULL)
  GIVES("DTypeMismatch in operator+: the number 18446744073709551615 does not fit i64")
  MISTAKE(g.x > 0 && 2) GIVES("DTypeMismatch in operator&&: the number 2 does not fit bool")
  MISTAKE(g.x - 1e39) GIVES("DTypeMismatch in operator-: the floating number 1e+39 does not fit f32")
  MISTAKE(g.b.full<f16>(-1e9)) GIVES("DTypeMismatch in full: the floating number -1e+09 does not fit f16")
  MISTAKE(g.b.full<i32>(0.5)) GIVES("DTypeMismatch in full: the floating number 0.5 does not fit i32")
  MISTAKE(g.b.constant<i8>({1, 128}, key = 2)) GIVES("DTypeMismatch in constant: the number 128 does not fit i8")
  MISTAKE(g.b.constant<i8>({1, 2}, key = 3)) GIVES("ShapeMismatch in constant: i8[key = 3] has 3 elements, not 2")
}

TEST(TraceErrors, Names) {
  MISTAKE(g.b.input<f32>("x")) GIVES("DuplicateName in input: function 'forward' already has an input or output 'x'")
  MISTAKE(g.b.output("ids", g.x)) GIVES("DuplicateName in output: function 'forward' already has an input or output")
  MISTAKE(g.b.function("f"); g.b.function("f")) GIVES("DuplicateName in function: there already is a function 'f'")
  MISTAKE(g.b.param<f32>("h.w", key = 2); g.b.scope("h").param<f32>("w", key = 3))
  GIVES("DuplicateName in param: param \"h.w\" is declared as f32[key = 2] and as f32[key = 3]")
  MISTAKE(g.b.input<f32>("a-b")) GIVES("InvalidName in input: the input name 'a-b' is no C identifier")
  MISTAKE(g.b.output("", g.x)) GIVES("InvalidName in output: the output name '' is no C identifier")
  MISTAKE(g.b.function("2nd")) GIVES("InvalidName in function: the function name '2nd' is no C identifier")
  MISTAKE(g.b.iota(Axis<"a b">{} = 2)) GIVES("InvalidName in iota: the axis name 'a b' is no C identifier")
  MISTAKE(g.b.param<f32>("")) GIVES("InvalidName in param: the param name \"\" cannot be stored")
  MISTAKE(g.b.param<f32>("caf\xe9")) GIVES("InvalidName in param: the param name \"caf\ufffd\" cannot be stored")
  MISTAKE(g.b.param<f32>(std::string("a\0b", 3))) GIVES("InvalidName in param: the param name \"a\\u0000b\"")
  EXPECT_THAT(message_of(trace("my model", [](Builder) {})), StartsWith(at(__LINE__) + "InvalidName in AXLE_MODEL"));
}

TEST(TraceErrors, DynamicExtents) {
  MISTAKE(g.b.input<f32>("y", token = up_to(6)))
  GIVES("ShapeMismatch in input: the inputs disagree on the dynamic axis 'token'; given token = up_to(5) and "
        "token = up_to(6)")
  MISTAKE(g.b.input<f32>("y", key = (token = up_to(6)))) GIVES("ShapeMismatch in input: the inputs disagree")
  MISTAKE(g.b.param<f32>("w", g.x.dim(token)))
  GIVES("InvalidExtent in param: a param cannot have the dynamic axis token = up_to(5)")
  MISTAKE(g.b.constant<f32>({1}, key = up_to(1))) GIVES("InvalidExtent in constant: a constant cannot have the dynamic")
  MISTAKE(g.b.output("y", sum(g.b.iota(key = up_to(5)))))
  GIVES("InvalidExtent in function forward: no input of the function has the extent up_to(key, 5)")
  MISTAKE(g.b.output("y", g.b.extent(token = up_to(6)))) GIVES("InvalidExtent in function forward")
  MISTAKE(g.b.function("f").output("y", broadcast(g.b.param<f32>("w"), g.x.dim(token))))
  GIVES("InvalidExtent in function f: no input of the function has the extent up_to(token, 5)")
  MISTAKE(g.b.input<f32>("y", key = g.x.dim(token).extent * 2))
  GIVES("InvalidExtent in input: key = 2 * up_to(token, 5) is computed from other extents")
  MISTAKE(g.b.iota(key = up_to(5) + 1))
  GIVES("InvalidExtent in iota: key = up_to(, 5) + 1 is not the extent of an input's axis")
}

TEST(TraceErrors, StateAndUpdates) {
  MISTAKE(g.b.update(g.three, g.three)) GIVES("InvalidValue in update: f32[batch = 3] is neither a param nor state")
  MISTAKE(auto s = g.b.state_like("s", g.three); g.b.update(s, g.three); g.b.update(s, g.three))
  GIVES("InvalidValue in update: function 'forward' already updates \"s\"")
  MISTAKE(g.b.update(g.b.state<f32>("s", batch = 2), g.three))
  GIVES("ShapeMismatch in update: axis 'batch' has the extents 3 and 2")
  MISTAKE(g.b.update(g.b.state<f32>("s", batch = up_to(2)), g.three))
  GIVES("IndexOutOfRange in update: batch = 3 is past the bound 2")
  MISTAKE(g.b.param<f32>("s"); g.b.state<f32>("s"))
  GIVES("DuplicateName in state: param \"s\" is declared as f32[] and as state f32[]")
}

TEST(TraceErrors, WriteAndConcat) {
  MISTAKE(write(g.three, g.three, batch, 1))
  GIVES("IndexOutOfRange in write: a part of extent 3 from 1 does not fit batch = 3")
  MISTAKE(write(g.x, g.x, token, -1)) GIVES("IndexOutOfRange in write: a part of extent up_to(token, 5) from -1")
  MISTAKE(write(g.x, g.three, token, 0)) GIVES("ShapeMismatch in write: axis 'batch' has the extents 2 and 3")
  MISTAKE(write(g.v, g.v, "batch", g.ids)) GIVES("ShapeMismatch in write: axis 'batch' is missing from the axes that")
  MISTAKE(concat("batch", {g.x, g.three})) GIVES("ShapeMismatch in concat: axis 'token' is missing from one of them")
  MISTAKE(concat(g.x.dim(batch).name, std::vector<Value>()))
  GIVES("InvalidArgument in concat: there is nothing to join")
}

TEST(TraceErrors, ValuesStayInTheirFunctionAndModel) {
  MISTAKE(g.x + g.b.function("f").input<f32>("y"))
  GIVES("InvalidValue in operator+: f32[] belongs to function 'f' and cannot be used in function 'forward'")
  MISTAKE(g.b.function("f").output("y", nn::relu(g.three) + 1))
  GIVES("InvalidValue in output: f32[batch = 3] belongs to function 'forward' and cannot be used in function 'f'")
  MISTAKE(g.v = exp(Value())) GIVES("InvalidValue in exp: an operand is empty")
  MISTAKE(Tensor<f32, "token", "batch"> t = Tensor<f32, "batch", "token">(); g.v = t)
  GIVES("InvalidValue in conversion to Tensor: an operand is empty")
  MISTAKE(std::thread([&] { g.v = -g.x; }).join(); g.b.output("y", g.v))
  GIVES("InvalidValue in output: an operand is empty")

  std::vector<Given> old;
  EXPECT_EQ(error_of([&](Given& g) { old.push_back(g); }), "");
  MISTAKE(g.x + old[0].x) GIVES("InvalidValue in operator+: an operand belongs to another model")
  MISTAKE(g.v = old[0].b.param<f32>("w")) GIVES("InvalidValue in param: the Builder belongs to another model")
  MISTAKE(error_of([&](Given& inner) { g.v = inner.x; }); -g.v)
  GIVES("InvalidValue in operator-: an operand belongs to another")
}

TEST(TraceErrors, EveryFunctionNeedsAnOutput) {
  MISTAKE(g.b.function("f")) GIVES("MissingOutput in model m: function 'f' has no output")
  EXPECT_THAT(message_of(trace("m", [](Builder) {})), StartsWith(at(__LINE__) + "MissingOutput in model m"));
}

TEST(TraceErrors, Limits) {
  const auto nest = [](Builder b, int depth) { while (depth-- > 0) b = b.scope("s"); return b; };
  MISTAKE(nest(g.b, 64).scope("s")) GIVES("LimitExceeded in scope: the nesting of scopes is past the limit of 64")
  MISTAKE(g.b.scope(std::string(1020, 's')).param<f32>("five_"))
  GIVES("LimitExceeded in param: the param name has 1026 bytes, past the limit of 1024")
  MISTAKE(g.b.input<f32>(std::string(1025, 'a'))) GIVES("LimitExceeded in input: the input name has 1025 bytes")
  MISTAKE(g.b.extent(key = 2147483648)) GIVES("LimitExceeded in extent: key = 2147483648 is past the extent limit")
  MISTAKE(nn::gelu(g.b.full<f16>(0, key = 1 << 24, token = 1 << 23))) GIVES("LimitExceeded in nn::gelu: f32[key = ")
}

#ifndef AXLE_SECOND_COMPILER
TEST(TraceErrors, NodeLimit) {
  MISTAKE(for (i64 i = 0; i < limits::graph_nodes; ++i) g.b.full(0, DType::i32, {}))
  GIVES("LimitExceeded in full: the model is past the limit of 4194304 graph nodes")
}
#endif

// clang-format on

TEST(TraceErrors, TheFirstIsKeptAndTheProgramRunsOn) {
  bool finished = false;
  const std::string error = error_of([&](Given& g) {
    const auto bad = g.x + g.three;
    const Tensor<f32, "token", "batch"> turned = nn::layer_norm(bad, bad, bad, token, {.unbiased = true});
    g.b.input<f32>("x", key = 64 / turned.dim(batch).size());
    g.b.function("").scope("s").output("y", nn::sparse_cross_entropy_mean(bad, g.ids, token, {.ignore = 1}));
    g.b.output("z", variance(where(bad > 0, broadcast(mean(bad), key = 2).as<f32>(), 1)) + argmax(g.v, "no"));
    g.b.param<f32>("w", key = -1);
    finished = g.b.params().empty();
    throw std::runtime_error("a consequence");
  });
  EXPECT_TRUE(finished);
  EXPECT_THAT(error, testing::HasSubstr("ShapeMismatch in operator+: axis 'batch' has the extents 2 and 3"));
}

TEST(TraceErrors, ExceptionsBecomeStatuses) {
  EXPECT_THAT(error_of([](Given&) { throw std::runtime_error("no such layer"); }),
              testing::EndsWith("UncaughtException in model m: no such layer"));
  EXPECT_THAT(error_of([](Given&) { throw 1; }), testing::EndsWith("something that is no std::exception"));
}

}  // namespace
}  // namespace axle
