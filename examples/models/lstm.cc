// A language model of LSTM layers. Each call is one training step: the forward pass, the backward pass through time,
// and AdamW. The params have PyTorch's names and layouts for an Embedding `embedding`, an LSTM `lstm` and a Linear
// `head`.
#include <cmath>
#include <string>
#include <utility>

#include <axle/axle.h>
using namespace axle;

namespace {

constexpr Axis<"batch"> batch;
constexpr Axis<"token"> token;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"hidden"> hidden;
constexpr Axis<"gate"> gate;
// A weight's rows are those of its four gates, end to end.
constexpr Axis<"row"> row;

using Sequence = Tensor<f32, "token", "batch", "hidden">;

struct Config {
  explicit Config(Builder b)
      : words(vocab = b.option("vocab_size", 256)),
        width(hidden = b.option("hidden_size", 256)),
        layers(b.option("num_layers", 1)) {}

  // PyTorch's, for the LSTM and the head.
  init::Initialiser initialiser() const {
    return init::uniform(-1 / std::sqrt(width.size()), 1 / std::sqrt(width.size()));
  }

  NamedDim<"vocab"> words;
  NamedDim<"hidden"> width;
  int layers;
};

Sequence layer(Builder b, const Config& config, int number, const Sequence& xs) {
  const auto project = [&](const std::string& side, const auto& x) {
    const std::string suffix = side + "_l" + std::to_string(number);
    const auto rows = row = 4 * config.width.size();
    return dot(x, b.param<f32>("weight_" + suffix, config.initialiser(), rows, config.width), hidden) +
           b.param<f32>("bias_" + suffix, config.initialiser(), rows);
  };
  const auto step = [&](const auto& state, const auto& x) {
    const auto& [h, c] = state;
    const auto gates = split(project("ih", x) + project("hh", h), row, gate = 4, config.width);
    const auto cell = nn::sigmoid(at(gates, gate, 1)) * c + nn::sigmoid(at(gates, gate, 0)) * tanh(at(gates, gate, 2));
    const auto output = nn::sigmoid(at(gates, gate, 3)) * tanh(cell);
    return std::pair{std::pair{output, cell}, output};
  };
  const auto zeros = b.full<f32>(0, xs.dim(batch), config.width);
  return scan(token, std::pair{zeros, zeros}, xs, step).ys;
}

}  // namespace

AXLE_MODEL(lstm, b) {
  const Config config(b);
  const auto ids = b.input<i32>("ids", batch = up_to(256), token = up_to(4096));
  const auto targets = b.input<i32>("targets", ids.dim(batch), ids.dim(token));
  const auto table = b.param<f32>("embedding.weight", init::normal(0, 1), config.words, config.width);
  Sequence x = nn::embedding(table, ids, vocab);
  for (int number = 0; number < config.layers; ++number) x = layer(b.scope("lstm"), config, number, x);
  const auto logits = dot(x, b.param<f32>("head.weight", config.initialiser(), config.words, config.width), hidden) +
                      b.param<f32>("head.bias", config.initialiser(), config.words);
  const auto loss = nn::sparse_cross_entropy_mean(logits, targets, vocab);
  optim::minimize(b, loss, optim::AdamW{.rate = b.option("rate", 1e-3)});
  b.output("loss", loss);
}
