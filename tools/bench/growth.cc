// Prints what families of models cost at a usual size and at ten times that. Each family grows in one direction.
//   growth [--target=cuda-emulated] [--time-passes] [FAMILY[=SIZE]...]
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <ranges>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <axle/axle.h>
#include <axle/runtime/session.h>
#include <axle/runtime/tensor_file.h>
#include <axle/tracing.h>

#include "lower/compiler.h"

namespace axle::growth {
namespace {

using enum DType;

struct Family {
  std::string_view name;
  int usual;
  // Every param has an initialiser, and zeros are valid for every integer input.
  void (*body)(Builder b, int size);
};

std::string numbered(const char* name, int number) { return name + std::to_string(number); }

Value vector(Builder b, const std::string& name = "x") { return b.input(name, f32, {{"i", 16}}); }

Value weight(Builder b, const std::string& name, const std::vector<Dim>& dims) {
  return b.param(name, f32, init::normal(0, 0.02), dims);
}

Value transformer_loss(Builder b, int layers, int batch = 2) {
  const Dim channel{"channel", 64};
  const Dim head{"head", 2};
  const Dim depth{"depth", 32};
  const Dim hidden{"hidden", 256};
  const Value ids = b.input("ids", i32, {{"batch", batch}, {"token", Extent::dynamic("token", 256)}});
  const Dim keys{"key", ids.dim("token").extent};
  const Value mask = broadcast(b.iota(ids.dim("token")), keys) >= b.iota(keys);
  const Value table = weight(b, "table", {{"vocab", 256}, channel});
  Value x = nn::embedding(table, ids, "vocab");
  for (int i = 0; i < layers; ++i) {
    const Builder layer = b.scope(numbered("layer", i));
    const auto norm = [&](const char* name) { return nn::rms_norm(x, weight(layer, name, {channel}), "channel"); };
    const Value normal = norm("first");
    const auto project = [&](const char* name) {
      return dot(normal, weight(layer, name, {channel, head, depth}), "channel");
    };
    const Value query = project("query");
    const Value key = rename(project("key"), "token", "key");
    const Value value = rename(project("value"), "token", "key");
    const Value mixed = nn::attention(query, key, value, "depth", "key", mask);
    x = x + dot(mixed, weight(layer, "out", {head, depth, channel}), "head", "depth");
    const Value wide = nn::gelu(dot(norm("second"), weight(layer, "up", {channel, hidden}), "channel"));
    x = x + dot(wide, weight(layer, "down", {hidden, channel}), "hidden");
  }
  return nn::sparse_cross_entropy_mean(dot(x, table, "channel"), ids, "vocab");
}

template <class Step>
Value repeat(Value x, int count, const Step& step) {
  for (int i = 0; i < count; ++i) x = step(x, i);
  return x;
}

Value chain(const Value& x, int count) {
  return repeat(x, count / 2, [](Value y, int) { return y * y - 0.5; });
}

Value weighted_sum(Builder b, int count) {
  const Value x = vector(b);
  return repeat(x, count, [&](Value y, int i) { return y + x * weight(b, numbered("w", i), {{"i", 16}}); });
}

Value recurrence(Builder b, int steps) {
  const Value matrix = weight(b, "w", {{"i", 16}, {"j", 16}});
  return repeat(vector(b), steps, [&](Value y, int) { return tanh(rename(dot(y, matrix, "i"), "j", "i")); });
}

void train(Builder b, const Value& loss) {
  optim::minimize(b, loss, optim::Adam{});
  b.output("loss", loss);
}

Value matrix(Builder b, int rows, int columns = 1024) {
  return b.input("x", f32, {{"row", rows}, {"column", columns}});
}

Value self_attention(const Value& x) {
  const Value keys = rename(x, "row", "key");
  return nn::attention(x, keys, keys, "column", "key");
}

template <class Outcome>
auto value_of(Outcome outcome) {
  if (!outcome.ok()) throw std::runtime_error(std::string(outcome.status().message()));
  return *std::move(outcome);
}

class Stopwatch {
 public:
  double lap() {
    const std::clock_t start = std::exchange(last_, std::clock());
    return static_cast<double>(last_ - start) / CLOCKS_PER_SEC;
  }

 private:
  std::clock_t last_ = std::clock();
};

double time_call(const AxleProgram& program, std::int64_t function, runtime::Session& session) {
  const AxleFunctionInfo& info = program.functions[function];
  std::vector<runtime::HostTensor> inputs(info.input_count);
  std::vector<AxleTensor> arguments;
  for (runtime::HostTensor& input : inputs) {
    const AxleTensorInfo& declared = info.arguments[arguments.size()];
    input.dtype = static_cast<DType>(declared.dtype);
    std::int64_t bytes = size_of(input.dtype);
    for (const AxleAxisInfo& axis : std::span(declared.axes, declared.rank))
      bytes *= input.extents.emplace_back(axis.size);
    input.data.resize(bytes);
    if (input.dtype == f32) {
      std::uint32_t state = 1;
      for (float& x : std::span(reinterpret_cast<float*>(input.data.data()), bytes / sizeof(float))) {
        state = state * 1664525 + 1013904223;
        x = static_cast<float>(state) * 0x1p-32F;
      }
    }
    arguments.push_back(input.tensor());
  }
  const auto outputs = value_of(runtime::make_outputs(program, function, arguments));
  for (const runtime::HostTensor& output : outputs) arguments.push_back(output.tensor());
  const auto call = [&] {
    Stopwatch watch;
    const runtime::Status status = session.call_host(function, arguments);
    if (!status.ok()) throw std::runtime_error(status.message());
    return watch.lap();
  };
  return std::min({call(), call(), call()});
}

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      {"layers", 6, [](Builder b, int n) { b.output("loss", transformer_loss(b, n)); }},
      {"trained_layers", 6, [](Builder b, int n) { train(b, transformer_loss(b, n)); }},
      {"chain", 10'000, [](Builder b, int n) { b.output("y", chain(vector(b), n)); }},
      {"chain_gradient", 1000,
       [](Builder b, int n) {
         const Value x = vector(b);
         b.output("y", grad(sum(chain(x, n)), x));
       }},
      {"views", 100,
       [](Builder b, int n) {
         b.output("y", repeat(vector(b), n, [](Value y, int) {
                    return merge(split(y, "i", {{"row", 2}, {"column", 8}}), "i", "column", "row");
                  }));
       }},
      {"softmaxes", 100,
       [](Builder b, int n) { b.output("y", repeat(vector(b), n, [](Value y, int) { return nn::softmax(y, "i"); })); }},
      {"checked_gathers", 100,
       [](Builder b, int n) {
         const Value links = b.input("links", i32, {{"i", 16}});
         b.output("y", repeat(links, n, [&](Value y, int) { return gather(links, y, "i"); }));
       }},
      {"recurrence", 100, [](Builder b, int n) { b.output("y", recurrence(b, n)); }},
      {"trained_recurrence", 100, [](Builder b, int n) { train(b, sum(recurrence(b, n))); }},
      {"params", 100, [](Builder b, int n) { b.output("y", weighted_sum(b, n)); }},
      {"trained_params", 100, [](Builder b, int n) { train(b, sum(weighted_sum(b, n))); }},
      {"arguments", 100,
       [](Builder b, int n) {
         for (int i = 0; i < n; ++i) b.output(numbered("y", i), -vector(b, numbered("x", i)));
       }},
      {"outputs", 100,
       [](Builder b, int n) {
         repeat(vector(b), n, [&](Value y, int i) {
           b.output(numbered("y", i), y);
           return y * y;
         });
       }},
      {"functions", 100,
       [](Builder b, int n) {
         for (int i = 0; i < n; ++i) {
           const Builder f = b.function(numbered("f", i));
           f.output("y", vector(f) * weight(b, numbered("w", i), {{"i", 16}}));
         }
       }},
      {"caches", 100,
       [](Builder b, int n) {
         const Value position = b.input("position", i32, {});
         b.output("y", repeat(vector(b), n, [&](Value y, int i) {
                    const Value cache = b.state(numbered("cache", i), f32, {{"slot", 4}, {"i", 16}});
                    const Value filled = write(cache, y, "slot", position);
                    b.update(cache, filled);
                    return sum(filled, "slot");
                  }));
       }},
      {"writes", 100,
       [](Builder b, int n) {
         const Value x = vector(b);
         b.output("y", repeat(b.full(0, f32, {{"slot", n}, {"i", 16}}), n,
                              [&](Value y, int i) { return write(y, x, "slot", i); }));
       }},
      {"concat", 100,
       [](Builder b, int n) {
         std::vector<Value> parts = {vector(b)};
         while (std::ssize(parts) < n) parts.push_back(parts.back() * 0.5);
         b.output("y", concat("i", parts));
       }},
      {"shared_value", 100,
       [](Builder b, int n) {
         const Value shared = tanh(vector(b));
         b.output("y", repeat(shared, n, [&](Value y, int) { return cumsum(y * shared, "i"); }));
       }},
      // These keep their graph, and have `n` rows.
      {"map", 8192, [](Builder b, int n) { b.output("y", nn::gelu(matrix(b, n))); }},
      {"transpose", 8192, [](Builder b, int n) { b.output("y", order(matrix(b, n), "column", "row")); }},
      {"softmax", 8192, [](Builder b, int n) { b.output("y", nn::softmax(matrix(b, n), "row")); }},
      {"cumsum", 8192, [](Builder b, int n) { b.output("y", cumsum(matrix(b, n), "row")); }},
      {"top_k", 8192,
       [](Builder b, int n) {
         b.output("y", top_k(merge(matrix(b, n), "all", "row", "column"), "all", {"best", 50}).values);
       }},
      {"histogram", 8192,
       [](Builder b, int n) {
         const Value x = matrix(b, n);
         b.output("y", scatter_add(b.full(0, f32, {{"bin", 1000}}), cast(x * 999, i32), x, "bin"));
       }},
      {"dot", 8192,
       [](Builder b, int n) {
         b.output("y", dot(matrix(b, n), weight(b, "w", {{"column", 1024}, {"out", 256}}), "column"));
       }},
      {"trained_batch", 16, [](Builder b, int n) { train(b, transformer_loss(b, 2, n)); }},
      // The work of these grows with the square of `n`.
      {"attention", 2048, [](Builder b, int n) { b.output("y", self_attention(matrix(b, n, 64))); }},
      {"attention_gradient", 2048,
       [](Builder b, int n) {
         const Value x = matrix(b, n, 64);
         b.output("y", grad(sum(self_attention(x) * x), x));
       }},
  };
  return all;
}

// Times are of the processor. That of a call is the least of three, with one thread and every extent at its bound.
void print_row(const Family& family, int size, const lower::Options& options) {
  Stopwatch watch;
  const graph::Graph graph = value_of(trace("model", [&](Builder b) { family.body(b, size); }));
  const double tracing = watch.lap();
  const auto program = value_of(value_of(lower::Module::from_graph(graph)).load(options));
  const double compiling = watch.lap();
  const runtime::Model model = value_of(runtime::Model::load(*program));
  AxleSessionOptions one_thread{};
  one_thread.threads = 1;
  runtime::Session session = value_of(runtime::Session::create(model, one_thread));
  const double loading = watch.lap();
  double calling = 0;
  for (std::int64_t i = 0; i < program->function_count; ++i) calling += time_call(*program, i, session);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("| %s | %d | %zu | %.2f | %.2f | %.1f | %.3f | %ld |\n", std::string(family.name).c_str(), size,
              graph.nodes.size(), tracing, compiling, loading * 1e3, calling * 1e3, usage.ru_maxrss >> 10);
}

// In a process of its own, so that the peak of memory is this model's.
bool measure(const Family& family, int size, const lower::Options& options) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    print_row(family, size, options);
    std::exit(0);
  }
  int status = 0;
  if (waitpid(child, &status, 0) == child && status == 0) return true;
  std::printf("| %s | %d | failed |\n", std::string(family.name).c_str(), size);
  return false;
}

int run(const std::vector<std::string>& words) {
  lower::Options options;
  std::vector<std::pair<const Family*, int>> runs;
  const auto add = [&](const Family& family) {
    runs.insert(runs.end(), {{&family, family.usual}, {&family, 10 * family.usual}});
  };
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    const auto family = std::ranges::find(families(), word.substr(0, equals), &Family::name);
    if (word == "--target=cuda-emulated") {
      options.target = AXLE_CUDA_EMULATED;
    } else if (word == "--time-passes") {
      options.time_passes = true;
    } else if (family == families().end()) {
      std::fprintf(stderr, "%s is neither an option nor a family of tools/bench/growth.cc\n", word.c_str());
      return 1;
    } else if (equals == std::string::npos) {
      add(*family);
    } else {
      runs.emplace_back(&*family, std::stoi(word.substr(equals + 1)));
    }
  }
  if (runs.empty()) std::ranges::for_each(families(), add);
  std::puts("| Family | Size | Nodes | Trace s | Compile s | Load ms | Call ms | Peak MiB |");
  std::puts("|---|--:|--:|--:|--:|--:|--:|--:|");
  bool ok = true;
  for (const auto& [family, size] : runs) ok &= measure(*family, size, options);
  return ok ? 0 : 1;
}

}  // namespace
}  // namespace axle::growth

int main(int count, char** words) { return axle::growth::run({words + 1, words + count}); }
