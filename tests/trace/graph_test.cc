// What tracing records.
#include <functional>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include <axle/axle.h>
#include <axle/tracing.h>
#include <gmock/gmock.h>

namespace axle {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr Axis<"batch"> batch;
constexpr Axis<"token"> token;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"next"> next;

graph::Graph graph_of(const std::function<void(Builder)>& body) {
  auto graph = trace("m", body);
  EXPECT_TRUE(graph.ok()) << graph.status();
  return graph.value_or(graph::Graph());
}

std::string text_without_lines(const std::function<void(Builder)>& body) {
  std::string text = to_text(graph_of(body));
  for (auto at = text.find("  //"); at != std::string::npos; at = text.find("  //", at)) {
    text.erase(at, text.find('\n', at) - at);
  }
  return text;
}

// The first output as a formula of primitives, leaving out views.
std::string formula_of(const std::function<void(Builder)>& body) {
  const graph::Graph graph = graph_of(body);
  std::vector<std::string> texts;
  for (const graph::Node& node : graph.nodes) {
    std::string operands;
    for (const graph::NodeId id : node.operands) operands += (operands.empty() ? "" : ", ") + texts[id];
    const auto call = [&](std::string_view name) { return std::string(name) + "(" + operands + ")"; };
    std::string text = operands;
    if (const auto* op = std::get_if<graph::Input>(&node.op)) text = op->name;
    if (const auto* op = std::get_if<graph::Full>(&node.op)) {
      text = std::visit([](auto number) { return testing::PrintToString(number); }, op->value);
    }
    if (const auto* op = std::get_if<graph::ExtentOf>(&node.op)) text = op->extent.origin();
    if (const auto* op = std::get_if<graph::Map>(&node.op)) {
      text = call(op->op == ScalarOp::cast ? name_of(node.type.dtype) : name_of(op->op));
    }
    if (const auto* op = std::get_if<graph::Reduce>(&node.op)) text = call(name_of(op->reduction));
    if (std::holds_alternative<graph::Gather>(node.op)) text = call("gather");
    if (const auto* op = std::get_if<graph::Composite>(&node.op)) text = texts[op->result];
    texts.push_back(text);
  }
  return texts.at(graph.functions.at(0).outputs.at(0).value);
}

TEST(Graph, PrintsCompositesByName) {
  EXPECT_EQ(text_without_lines([](Builder b) {
              auto table = b.param<f32>("table", vocab = 256, next = 256);
              auto ids = b.input<i32>("ids", batch = up_to(64), token = up_to(512));
              auto targets = b.input<i32>("targets", token = up_to(512), batch = up_to(64));
              const Tensor<f32, "batch", "token", "next"> logits = nn::embedding(table, ids, vocab);
              b.output("loss", nn::sparse_cross_entropy_mean(logits, targets, next));
            }),
            R"(model m
  %0 = param("table") : f32[vocab = 256, next = 256]

function forward
  %1 = input(ids) : i32[batch = up_to(64), token = up_to(512)]
  %2 = input(targets) : i32[token = up_to(512), batch = up_to(64)]
  %3 = embedding(%0, %1) : f32[batch = up_to(64), token = up_to(512), next = 256]
  %4 = sparse_cross_entropy_mean(%3, %2) : f32[]
  output loss = %4 : f32[]
)");
}

TEST(Graph, PrintsLinesAndEscapesWeightNames) {
  const int line = __LINE__ + 1;
  const auto body = [](Builder b) { b.output("y", b.scope("é").param<f32>("a\"\n\\")); };
  EXPECT_THAT(to_text(graph_of(body)),
              HasSubstr(R"(param("é.a\"\n\\") : f32[]  // )" __FILE__ ":" + std::to_string(line) + "\n"));
}

TEST(Graph, ALayersUpdateHasTheUsersLine) {
  const unsigned line = __LINE__ + 1;
  const auto body = [](Builder b) { nn::write_cache(b, "cache", b.input<f32>("x", token = 2), token, batch = 4, 0); };
  EXPECT_EQ(graph_of(body).functions.at(0).updates.at(0).source.line, line);
}

TEST(Graph, BroadcastsAndOrdersAreExplicit) {
  EXPECT_EQ(text_without_lines([](Builder b) {
              const auto x = b.input<f32>("x", batch = 2, token = 2);
              const auto total = sum(x, batch);
              const Tensor<f32, "token", "batch"> y = total + x * 0.1;
              b.output("y", y);
              b.output("z", cast<f32>(x), batch, token);
            }),
            R"(model m

function forward
  %0 = input(x) : f32[batch = 2, token = 2]
  %1 = sum(%0, batch) : f32[token = 2]
  %2 = full(0.1) : f32[batch = 2, token = 2]
  %3 = multiply(%0, %2) : f32[batch = 2, token = 2]
  %4 = broadcast(%1) : f32[token = 2, batch = 2]
  %5 = order(%4) : f32[batch = 2, token = 2]
  %6 = add(%5, %3) : f32[batch = 2, token = 2]
  %7 = order(%6) : f32[token = 2, batch = 2]
  output y = %7 : f32[token = 2, batch = 2]
  output z = %0 : f32[batch = 2, token = 2]
)");
}

TEST(Graph, FunctionsShareParamsAndConstantsButNotBounds) {
  const graph::Graph graph = graph_of([](Builder b) {
    const auto shared = exp(b.scope("h").scope("").scope("0").param<f32>("w")) + b.full<f32>(1);
    for (const i64 bound : {4, 8}) {
      const Builder f = b.function("up_to_" + std::to_string(bound));
      const auto positions = cast<f32>(f.iota(token = up_to(bound)));
      f.output("y", f.input<f32>("x", token = up_to(bound)) * shared + positions + f.param<f32>("h.0.w"));
    }
    ASSERT_EQ(b.params().size(), 1);
    EXPECT_EQ(b.params()[0].name, "h.0.w");
  });
  EXPECT_THAT(graph.functions, ElementsAre(testing::Field(&graph::Function::name, "up_to_4"),
                                           testing::Field(&graph::Function::name, "up_to_8")));
}

TEST(Graph, NumbersAreRoundedToTheirType) {
  const graph::Graph graph = graph_of([](Builder b) {
    b.full<f32>(0.1);
    b.full<bf16>(257);
    b.full<f16>(-std::numeric_limits<double>::infinity());
    b.full<i64>(std::numeric_limits<i64>::max());
    b.full<bool>(true);
    b.constant<bf16>({1, -2.0}, token = 2);
    b.output("y", b.constant<bool>(std::vector{true, false, true}, token = 3));
  });
  ASSERT_EQ(graph.nodes.size(), 7);
  const auto full = [&](int id) { return std::get<graph::Full>(graph.nodes[id].op).value; };
  EXPECT_EQ(std::get<double>(full(0)), double{0.1F});
  EXPECT_EQ(std::get<double>(full(1)), 256);
  EXPECT_EQ(std::get<double>(full(2)), -std::numeric_limits<double>::infinity());
  EXPECT_EQ(std::get<i64>(full(3)), std::numeric_limits<i64>::max());
  EXPECT_EQ(std::get<i64>(full(4)), 1);
  EXPECT_THAT(std::get<graph::Constant>(graph.nodes[5].op).bytes, ElementsAre('\x80', '\x3f', '\x00', '\xc0'));
  EXPECT_THAT(std::get<graph::Constant>(graph.nodes[6].op).bytes, ElementsAre(1, 0, 1));
}

TEST(Composites, NarrowFloatsComputeInF32) {
  EXPECT_EQ(formula_of([](Builder b) { b.output("y", mean(b.input<bf16>("x", batch = 3, token = up_to(5)))); }),
            "bf16(divide(sum(f32(x)), multiply(3, f32(token))))");
}

// The compiler finds the one-pass form from this spelling.
const std::string shifted_sum = "sum(exp(subtract(x, max(x))))";

TEST(Composites, SoftmaxIsSpelledAsByHand) {
  EXPECT_EQ(formula_of([](Builder b) { b.output("y", nn::softmax(b.input<f32>("x", next = 3), next)); }),
            "divide(exp(subtract(x, max(x))), " + shifted_sum + ")");
}

template <class Target>
std::string loss_formula(const nn::CrossEntropyOptions& options) {
  return formula_of([&](Builder b) {
    b.output("y", nn::sparse_cross_entropy(b.input<f32>("x", next = 3), b.input<Target>("t"), next, options));
  });
}

TEST(Composites, CrossEntropyHasOnlyTheTermsThatItsOptionsNeed) {
  EXPECT_EQ(loss_formula<i32>({}), "add(log(" + shifted_sum + "), subtract(max(x), gather(x, t)))");
  EXPECT_EQ(loss_formula<i64>({.ignore = -100}),
            "where(not_equal(t, -100), add(log(" + shifted_sum +
                "), subtract(max(x), gather(x, where(not_equal(t, -100), t, 0)))), 0)");
  EXPECT_EQ(loss_formula<i32>({.ignore = 0x1p32}), loss_formula<i32>({}));
  EXPECT_THAT(loss_formula<u8>({.ignore = -100}), HasSubstr("not_equal(i32(t), -100)"));
  EXPECT_THAT(loss_formula<i32>({.smoothing = 1}), Not(HasSubstr("gather")));
}

}  // namespace
}  // namespace axle
