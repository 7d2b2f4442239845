// Streams text from a decoder that has the functions of models/decoder.h.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <iomanip>
#include <random>
#include <utility>

#include "apps/app.h"
#include "apps/sampler.h"
#include "apps/settings.h"
#include "text/tokenizer.h"

namespace app {

struct GenerationOptions {
  explicit GenerationOptions(CommandLine& command, i64 usual_tokens) : tokens(usual_tokens) {
    command.add_option("--tokens", tokens, "The most tokens to write")->check(CLI::Range(1, 1 << 30));
    command.add_option("--temperature", sampling.temperature, "0 takes the likeliest token; more samples")
        ->check(CLI::Range(0.0, 100.0));
    command.add_option("--top-k", sampling.top_k, "Sample from this many tokens")->check(CLI::Range(1, 1 << 30));
    command.add_option("--top-p", sampling.top_p, "Sample from the fewest tokens that hold this share")
        ->check(CLI::Range(0.0, 1.0));
    command.add_option("--seed", seed, "Makes sampling repeatable")->default_str("random");
  }

  i64 tokens;
  Sampling sampling;
  std::uint64_t seed = std::random_device()();
};

// One text, which grows in the session's cache.
template <class Session>
class Generator {
 public:
  Generator(Session session, const AxleProgram& program, i64 context, i64 vocab, const GenerationOptions& options)
      : session_(std::move(session)),
        is_gpu_(program.target == AXLE_CUDA || program.target == AXLE_CUDA_EMULATED),
        context_(context),
        logits_(vocab),
        options_(options),
        random_(options.seed) {
    require(axle::runtime::Status(axle_device_allocate(session_.get(), burst * sizeof(i32), &device_ids_)));
  }

  void read(const text::Ids& ids) {
    if (length_ + std::ssize(ids) > context_) {
      throw std::runtime_error("the text has " + std::to_string(length_ + ids.size()) +
                               " tokens, but the model's context holds " + std::to_string(context_));
    }
    require(session_.prefill_host(View<const i32, "token">(ids.data(), ids.size()), &length_, logits_));
    length_ += static_cast<i32>(ids.size());
  }

  // Continues the text on the standard output, and tells the speed on the standard error.
  void write(const text::Tokenizer& tokenizer, const Settings& settings) {
    const auto start = std::chrono::steady_clock::now();
    const i64 most = std::min(options_.tokens, context_ - length_);
    i32 id = sample(logits_.elements(), options_.sampling, random_);
    // What the model has chosen already. Where it ran past the end of the text, later calls overwrite its cache.
    std::deque<i32> ahead;
    if (options_.sampling.temperature == 0) require(session_.seek_host(&id, &length_));
    i64 count = 0;
    for (; count < most && std::ranges::count(settings.ends, id) == 0; ++count, ++length_) {
      std::cout << tokenizer.decode({&id, 1}) << std::flush;
      if (options_.sampling.temperature == 0) {
        if (ahead.empty()) ahead = advance(most - count);
        id = ahead.front();
        ahead.pop_front();
      } else {
        require(session_.decode_host(&id, &length_, logits_));
        id = sample(logits_.elements(), options_.sampling, random_);
      }
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::cout << '\n';
    std::cerr << "(" << count << " tokens, " << std::fixed << std::setprecision(0) << count / elapsed.count()
              << " a second" << (length_ == context_ ? "; the context is full" : "") << ")\n";
  }

 private:
  static constexpr i64 burst = 16;

  // The next few greedy ids. The host waits for a GPU once for all of them.
  std::deque<i32> advance(i64 most) {
    std::array<i32, burst> ids{};
    const i64 count = is_gpu_ ? std::min(most, burst) : 1;
    for (i64 i = 0; i < count; ++i) require(session_.advance(static_cast<i32*>(device_ids_) + i));
    require(session_.sync());
    require(
        axle::runtime::Status(axle_copy_to_host(session_.get(), ids.data(), device_ids_, count * i64{sizeof(i32)})));
    return {ids.begin(), ids.begin() + count};
  }

  Session session_;
  bool is_gpu_;
  void* device_ids_ = nullptr;  // goes with the session
  i64 context_;
  i32 length_ = 0;
  Array<f32, "vocab"> logits_;
  const GenerationOptions& options_;
  std::mt19937_64 random_;
};

// Prints a prompt and what the model writes after it.
template <class Session>
void complete(Generator<Session>& generator, const std::string& prompt, const text::Tokenizer& tokenizer,
              const Settings& settings) {
  text::Ids ids = tokenizer.encode(prompt);
  if (ids.empty() && !settings.start) throw std::runtime_error("this model has no start token, so give it a prompt");
  if (ids.empty()) ids.push_back(*settings.start);
  generator.read(ids);
  std::cout << prompt;
  generator.write(tokenizer, settings);
}

}  // namespace app
