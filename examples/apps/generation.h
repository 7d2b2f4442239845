// Streams text from a decoder that has the functions `prefill` and `decode`.
#pragma once

#include <algorithm>
#include <chrono>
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
  Generator(Session session, i64 context, i64 vocab, const GenerationOptions& options)
      : session_(std::move(session)), context_(context), logits_(vocab), options_(options), random_(options.seed) {}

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
    i64 count = 0;
    for (; count < options_.tokens && length_ < context_; ++count, ++length_) {
      const i32 id = sample(logits_.elements(), options_.sampling, random_);
      if (std::ranges::count(settings.ends, id) > 0) break;
      std::cout << tokenizer.decode({&id, 1}) << std::flush;
      require(session_.decode_host(&id, &length_, logits_));
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::cout << '\n';
    std::cerr << "(" << count << " tokens, " << std::fixed << std::setprecision(0) << count / elapsed.count()
              << " a second" << (length_ == context_ ? "; the context is full" : "") << ")\n";
  }

 private:
  Session session_;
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
