// A ResNet image classifier, such as ResNet-50: a batch of normalised pictures gives a logit for each label.
#include <limits>
#include <string>
#include <vector>

#include <axle/axle.h>

namespace {

using namespace axle;

constexpr Axis<"batch"> batch;
constexpr Axis<"row"> row;
constexpr Axis<"column"> column;
constexpr Axis<"channel"> channel;
constexpr Axis<"in"> in;
constexpr Axis<"down"> down;
constexpr Axis<"across"> across;
constexpr Axis<"label"> label;

using Image = Tensor<f32, "batch", "row", "column", "channel">;

// The square around every stride-th pixel, along `down` and `across`.
auto patches(Image x, int size, int stride, float fill = 0) {
  const WindowOptions options = {.stride = stride, .padding = size / 2, .fill = fill};
  return window(window(x, row, down = size, options), column, across = size, options);
}

// A convolution and its batch norm.
Image convolve(Builder scope, Image x, i64 width, int size, int stride = 1) {
  const auto filter =
      scope.param<f32>("convolution.weight", channel = width, in = x.dim(channel), down = size, across = size);
  const auto norm = [&](const char* name) { return scope.scope("normalization").param<f32>(name, channel = width); };
  const auto y = dot(rename(patches(x, size, stride), channel, in), filter, in, down, across);
  const auto scale = norm("weight") * rsqrt(norm("running_var") + 1e-5);
  return (y - norm("running_mean")) * scale + norm("bias");
}

Image block(Builder scope, Image x, i64 width, int stride, bool is_bottleneck) {
  const auto layer = [&](int i) { return scope.scope("layer." + std::to_string(i)); };
  Image y = x;
  if (is_bottleneck) {
    y = nn::relu(convolve(layer(0), y, width / 4, 1));
    y = nn::relu(convolve(layer(1), y, width / 4, 3, stride));
    y = convolve(layer(2), y, width, 1);
  } else {
    y = nn::relu(convolve(layer(0), y, width, 3, stride));
    y = convolve(layer(1), y, width, 3);
  }
  if (stride > 1 || x.dim(channel).size() != width) x = convolve(scope.scope("shortcut"), x, width, 1, stride);
  return nn::relu(x + y);
}

}  // namespace

AXLE_MODEL(resnet, b) {
  b.require_option("model_type", "resnet");
  b.require_option("hidden_act", "relu");
  b.require_option("downsample_in_first_stage", "false");
  b.require_option("downsample_in_bottleneck", "false");
  const bool is_bottleneck = b.option("layer_type", "bottleneck") == "bottleneck";
  const auto pixels =
      b.input<f32>("pixels", batch = up_to(b.option("batch", 32)), channel = b.option("num_channels", 3),
                   row = b.option("height", 224), column = b.option("width", 224));

  const Builder root = b.scope("resnet");
  Image x = nn::relu(convolve(root.scope("embedder.embedder"), pixels, b.option("embedding_size", 64), 7, 2));
  x = max(patches(x, 3, 2, -std::numeric_limits<float>::infinity()), down, across);
  std::vector<int> depths;
  while (const int depth = b.option("depths." + std::to_string(depths.size()), 0)) depths.push_back(depth);
  if (depths.empty()) depths = {3, 4, 6, 3};
  for (int stage = 0; stage < std::ssize(depths); ++stage) {
    const int width = b.option("hidden_sizes." + std::to_string(stage), 256 << stage);
    for (int i = 0; i < depths[stage]; ++i) {
      const Builder scope = root.scope("encoder.stages." + std::to_string(stage) + ".layers." + std::to_string(i));
      x = block(scope, x, width, stage > 0 && i == 0 ? 2 : 1, is_bottleneck);
    }
  }

  int labels = 0;
  while (!b.option("id2label." + std::to_string(labels), "").empty()) ++labels;
  const nn::Dense classify(b.scope("classifier.1"), x.dim(channel), label = labels > 0 ? labels : 2);
  b.output("logits", classify(mean(x, row, column)));
}
