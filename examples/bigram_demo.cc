// An application that links the compiled bigram model: it fits the table to most of a text and scores the rest.
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "bigram.h"

namespace {

namespace bigram = axle::models::bigram;
using axle::f32;
using axle::i32;
using axle::i64;
using axle::runtime::View;
using Text = std::span<const unsigned char>;

// As in bigram.cc.
constexpr i64 vocab = 256;
constexpr i64 most_rows = 64;
constexpr i64 most_tokens = 512;
// The last tenth is held back, and it needs two bytes to make one prediction.
constexpr std::size_t least_bytes = 20;

void require(const axle::runtime::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

std::vector<unsigned char> read_text(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::vector<unsigned char> text;
  if (file) {
    for (int byte = std::getc(file.get()); byte != EOF; byte = std::getc(file.get())) text.push_back(byte);
  }
  if (!file || std::ferror(file.get()) != 0)
    throw std::runtime_error("cannot read " + path + ": " + std::strerror(errno));
  if (text.size() < least_bytes) {
    throw std::runtime_error(path + " is too short: it has " + std::to_string(text.size()) + " bytes, and " +
                             std::to_string(least_bytes) + " are needed to fit a table and hold some text back");
  }
  return text;
}

// The logarithm of how often each byte follows each other one. The small start keeps unseen pairs possible.
std::vector<f32> fit_table(Text text) {
  std::vector<double> counts(vocab * vocab, 0.02);
  for (std::size_t i = 1; i < text.size(); ++i) counts[text[i - 1] * vocab + text[i]] += 1;
  std::vector<f32> table(counts.size());
  std::ranges::transform(counts, table.begin(), [](double count) { return static_cast<f32>(std::log(count)); });
  return table;
}

struct Batch {
  i64 rows;
  i64 tokens;
  std::vector<i32> ids;      // [batch, token]
  std::vector<i32> targets;  // [token, batch]
};

// Every pair of neighbours once. The last batches are smaller, and the same compiled code serves them.
std::vector<Batch> make_batches(Text text) {
  std::vector<Batch> batches;
  while (text.size() > 1) {
    const i64 tokens = std::min(std::ssize(text) - 1, most_tokens);
    const i64 rows = std::min((std::ssize(text) - 1) / tokens, most_rows);
    Batch batch{rows, tokens, {text.begin(), text.begin() + rows * tokens}, std::vector<i32>(rows * tokens)};
    for (i64 i = 0; i < rows * tokens; ++i) batch.targets[i % tokens * rows + i / tokens] = text[i + 1];
    batches.push_back(std::move(batch));
    text = text.subspan(rows * tokens);
  }
  return batches;
}

double total_loss(bigram::Session& session, const std::vector<Batch>& batches) {
  double total = 0;
  for (const Batch& batch : batches) {
    f32 loss = 0;
    // With "batch" and "token" swapped in either view, this would not compile.
    require(session.forward(View<const i32, "batch", "token">(batch.ids.data(), batch.rows, batch.tokens),
                            View<const i32, "token", "batch">(batch.targets.data(), batch.tokens, batch.rows), &loss));
    total += static_cast<double>(loss) * static_cast<double>(batch.ids.size());
  }
  return total;
}

double median_seconds(bigram::Session& session, const std::vector<Batch>& batches) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds;
  for (const auto end = Clock::now() + std::chrono::milliseconds(300); seconds.empty() || Clock::now() < end;) {
    const auto start = Clock::now();
    total_loss(session, batches);
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

void demonstrate(const std::string& path) {
  const std::vector<unsigned char> text = read_text(path);
  const Text held_back = Text(text).last(text.size() / 10);
  const std::vector<f32> table = fit_table(Text(text).first(text.size() - held_back.size()));

  const View<const f32, "vocab", "next"> table_view(table.data(), vocab, vocab);
  const AxleNamedTensor weight = {"table", table_view.tensor()};
  AxleModelOptions options{};
  options.weights = &weight;
  options.weight_count = 1;
  const auto model = bigram::Model::load(options);
  require(model.status());
  auto session = bigram::Session::create(*model);
  require(session.status());

  const std::vector<Batch> batches = make_batches(held_back);
  const auto predictions = static_cast<double>(held_back.size() - 1);
  const double loss = total_loss(*session, batches) / predictions;
  const double seconds = median_seconds(*session, batches);
  std::printf("text   %s: fitted on %zu bytes, %zu held back\n", path.c_str(), text.size() - held_back.size(),
              held_back.size());
  std::printf("loss   %.4f nats per held-back byte (%.3f bits); guessing gives %.4f\n", loss, loss / std::log(2.0),
              std::log(static_cast<double>(vocab)));
  std::printf("speed  %.1f million bytes a second (%.3g ms a pass; %s, threads: %d)\n", predictions / seconds / 1e6,
              seconds * 1e3, axle_model_variant(model->get()), static_cast<int>(axle_session_threads(session->get())));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::runtime_error("usage: bigram_demo TEXT_FILE");
    demonstrate(argv[1]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
