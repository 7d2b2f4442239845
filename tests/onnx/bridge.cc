// Lets another process trace models on `Value` and run them, on the target that the one argument names. Requests and
// replies are lines of JSON on the standard streams; value.py is the other end.
#include <algorithm>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>

#include <absl/strings/escaping.h>
#include <axle/axle.h>
#include <gtest/gtest-spi.h>
#include <nlohmann/json.hpp>

#include "tests/conformance/executable.h"

namespace axle::conformance {
namespace {

using nlohmann::json;
using Values = std::vector<Value>;

json receive() {
  std::string line;
  return std::getline(std::cin, line) ? json::parse(line) : json();
}

void send(const json& reply) { std::cout << reply << '\n' << std::flush; }

std::vector<Dim> dims_in(const json& message) {
  std::vector<Dim> dims;
  for (const json& dim : message.value("dims", json::array())) dims.push_back({dim[0], dim[1].get<i64>()});
  return dims;
}

DType dtype_in(const json& message) { return dtype_named(message.value("dtype", "")).value_or(DType::f32); }

json describe(const TensorType& type) {
  json dims = json::array();
  for (const Dim& dim : type.dims) dims.push_back({dim.name, dim.size()});
  return {{"dtype", name_of(type.dtype)}, {"dims", dims}};
}

Array array_in(const json& message) {
  Array array(TensorType{dtype_in(message), dims_in(message)});
  std::string bytes;
  absl::Base64Unescape(message["bytes"].get<std::string>(), &bytes);
  std::ranges::copy(std::as_bytes(std::span(bytes)), array.bytes.begin());
  return array;
}

// The arguments of one op. Each op reads those that it has.
struct Request {
  Builder b;
  const json& message;
  Values x;
  std::vector<std::string> axes = message.value("axes", std::vector<std::string>());
  std::vector<Dim> dims = dims_in(message);
  DType dtype = dtype_in(message);

  std::vector<std::string> parts() const { return {axes.begin() + 1, axes.end()}; }
  i64 integer(const char* key) const { return message.at(key); }
  // As text, since JSON has no infinity.
  long double number(const char* key) const {
    return std::strtold(message.at(key).get<std::string>().c_str(), nullptr);
  }
  double real(const char* key) const { return static_cast<double>(number(key)); }
  std::optional<double> maybe(const char* key) const {
    return message.contains(key) ? std::optional(real(key)) : std::nullopt;
  }
};

template <class Wide>
Value constant(const Request& r) {
  const Array array = array_in(r.message);
  std::vector<Wide> numbers(array.size());
  for (i64 i = 0; i < array.size(); ++i) numbers[i] = static_cast<Wide>(array[i]);
  return cast(r.b.constant<Wide>(numbers, r.dims), r.dtype);
}

Value windows(const Request& r) {
  WindowOptions options = {r.integer("stride"), r.integer("padding"), r.integer("padding_after"),
                           r.integer("dilation")};
  if (is_float(r.dtype)) {
    options.fill = r.real("fill");
  } else {
    options.fill = static_cast<i64>(r.number("fill"));
  }
  return window(r.x[0], r.axes[0], r.dims[0], options);
}

#define OP(name, ...) {#name, [](const Request& r) -> Value { return __VA_ARGS__; }}
#define UNARY(name) OP(name, name(r.x[0]))
#define BINARY(name) OP(name, name(r.x[0], r.x[1]))
#define INFIX(sign) OP(sign, r.x[0] sign r.x[1])  // NOLINT(bugprone-macro-parentheses)
#define OVER(name) OP(name, name(r.x[0], r.axes))
#define ALONG(name) OP(name, name(r.x[0], r.axes[0]))
// clang-format off
const std::map<std::string, Value (*)(const Request&)> ops = {
    INFIX(+), INFIX(-), INFIX(*), INFIX(/), INFIX(%), INFIX(==), INFIX(!=), INFIX(<), INFIX(<=), INFIX(>), INFIX(>=),
    INFIX(&&), INFIX(||), BINARY(maximum), BINARY(minimum), BINARY(pow), BINARY(grad),
    UNARY(abs), UNARY(exp), UNARY(log), UNARY(log1p), UNARY(sqrt), UNARY(rsqrt), UNARY(tanh), UNARY(erf), UNARY(sin),
    UNARY(cos), UNARY(floor), UNARY(round), UNARY(is_nan), UNARY(!),
    UNARY(nn::relu), UNARY(nn::gelu), UNARY(nn::gelu_tanh), UNARY(nn::swish), UNARY(nn::sigmoid),
    OVER(sum), OVER(max), OVER(min), OVER(mean), OVER(variance), OVER(logsumexp), OVER(order),
    ALONG(argmax), ALONG(argmin), ALONG(cumsum), ALONG(nn::softmax), ALONG(nn::log_softmax),
    OP(negate, -r.x[0]),
    OP(where, where(r.x[0], r.x[1], r.x[2])),
    OP(cast, cast(r.x[0], r.dtype)),
    OP(input, r.b.input(r.message["name"].get<std::string>(), r.dtype, r.dims)),
    OP(output, (r.b.output(r.message["name"].get<std::string>(), r.x[0]), r.x[0])),
    OP(full, is_float(r.dtype) ? r.b.full(r.number("number"), r.dtype, r.dims)
                               : r.b.full(static_cast<i64>(r.number("number")), r.dtype, r.dims)),
    OP(constant, is_float(r.dtype) ? constant<f64>(r) : constant<i64>(r)),
    OP(iota, r.b.iota(r.dims[0])),
    OP(extent, r.b.extent(r.dims[0])),
    OP(dot, dot(r.x[0], r.x[1], r.axes, r.dtype)),
    OP(gather, gather(r.x[0], r.x[1], r.axes[0])),
    OP(scatter, scatter(r.x[0], r.x[1], r.x[2], r.axes[0])),
    OP(scatter_add, scatter_add(r.x[0], r.x[1], r.x[2], r.axes[0])),
    OP(top_k, top_k(r.x[0], r.axes[0], r.dims[0]).indices),
    OP(write, write(r.x[0], r.x[1], r.axes[0], r.x[2])),
    OP(concat, concat(r.axes[0], r.x)),
    OP(rename, rename(r.x[0], r.axes[0], r.axes[1])),
    OP(broadcast, broadcast(r.x[0], r.dims)),
    OP(split, split(r.x[0], r.axes[0], r.dims)),
    OP(merge, merge(r.x[0], r.axes[0], r.parts())),
    OP(slice, slice(r.x[0], r.dims[0], r.integer("start"))),
    OP(at, at(r.x[0], r.axes[0], r.integer("index"))),
    OP(window, windows(r)),
    OP(nn::rms_norm, nn::rms_norm(r.x[0], r.x[1], r.axes[0], {.eps = r.real("eps")})),
    OP(nn::layer_norm, nn::layer_norm(r.x[0], r.x[1], r.x[2], r.axes[0], {.eps = r.real("eps")})),
    OP(nn::attention, r.x.size() == 3
        ? nn::attention(r.x[0], r.x[1], r.x[2], r.axes[0], r.axes[1], {.scale = r.maybe("scale")})
        : nn::attention(r.x[0], r.x[1], r.x[2], r.axes[0], r.axes[1], r.x[3], {.scale = r.maybe("scale")})),
    OP(nn::sparse_cross_entropy, nn::sparse_cross_entropy(r.x[0], r.x[1], r.axes[0], {.ignore = r.maybe("ignore")})),
    OP(nn::sparse_cross_entropy_mean,
       nn::sparse_cross_entropy_mean(r.x[0], r.x[1], r.axes[0], {.ignore = r.maybe("ignore")})),
};
// clang-format on

class Tracer {
 public:
  explicit Tracer(Builder b) : b_(b) {}

  // Records ops until one is `end`, and gives its operands.
  // A bad request ends the process, since the other end would wait for ever if the tracer caught it.
  Values serve() noexcept {  // NOLINT(bugprone-exception-escape)
    while (true) {
      const json message = receive();
      Request request = {b_, message, {}};
      for (const json& number : message.at("x")) request.x.push_back(values_.at(number));
      if (message["op"] == "end") return request.x;
      hand_over(message["op"] == "scan" ? serve_scan(request) : Values{ops.at(message["op"])(request)});
    }
  }

 private:
  // The other end gets the body's arguments, and records the body.
  Values serve_scan(const Request& r) {
    const auto apart = [count = r.integer("carries")](const Values& all) {
      return std::pair(Values(all.begin(), all.begin() + count), Values(all.begin() + count, all.end()));
    };
    const auto joined = [](Values first, const Values& second) {
      first.insert(first.end(), second.begin(), second.end());
      return first;
    };
    const auto [firsts, xs] = apart(r.x);
    const auto [lasts, ys] = scan(r.axes[0], firsts, xs, [&](const Values& carries, const Values& steps) {
      hand_over(joined(carries, steps));
      return apart(serve());
    });
    return joined(lasts, ys);
  }

  void hand_over(const Values& values) {
    json reply = json::array();
    for (const Value value : values) {
      reply.push_back(describe(value.type()));
      reply.back()["number"] = values_.size();
      values_.push_back(value);
    }
    send(reply);
  }

  Builder b_;
  Values values_;
};

absl::StatusOr<std::vector<Array>> run(const absl::StatusOr<lower::Module>& module, const Target& target,
                                       const json& message) {
  if (!module.ok()) return module.status();
  std::vector<Array> inputs;
  for (const json& input : message) inputs.push_back(array_in(input));
  // An executable reports stray writes as failures of the current test.
  testing::TestPartResultArray failures;
  const testing::ScopedFakeTestPartResultReporter reporter(&failures);
  auto executable = Executable::build(*module, target);
  if (!executable.ok()) return executable.status();
  auto outputs = executable->call(inputs);
  return failures.size() == 0 ? outputs : absl::InternalError(failures.GetTestPartResult(0).message());
}

// For each model: any line, the ops, `end`, and then the inputs, or null to give the model up.
void serve(const Target& target) {
  while (!receive().is_null()) {
    const auto module = trace_module([](Builder b) { Tracer(b).serve(); });
    const json inputs = receive();
    const auto outputs = inputs.is_null() && module.ok() ? std::vector<Array>() : run(module, target, inputs);
    json reply = outputs.ok() ? json::array() : json(outputs.status().message());
    for (const Array& output : outputs.value_or(std::vector<Array>())) {
      reply.push_back(describe(output.type));
      reply.back()["bytes"] =
          absl::Base64Escape({reinterpret_cast<const char*>(output.bytes.data()), output.bytes.size()});
    }
    send(reply);
  }
}

}  // namespace
}  // namespace axle::conformance

int main(int argc, char** argv) {
  using namespace axle::conformance;
  const auto target = std::ranges::find(targets(), argc == 2 ? argv[1] : "", &Target::name);
  if (target == targets().end()) {
    std::cerr << "give one target of the conformance tests, such as cpu\n";
    return 1;
  }
  serve(*target);
}
