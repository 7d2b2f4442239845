// Trains a GPT on a text file, from nothing or from a checkpoint, and lets it write.
#include <cmath>
#include <csignal>
#include <cstdio>
#include <optional>

#include <axle/runtime/tensor_file.h>

#include "apps/corpus.h"
#include "apps/generation.h"
#include "apps/ranks.h"
#include "apps/run_folder.h"
#include "gpt2_writing.h"
#include "text/files.h"

// The same source, compiled with and without SHARD batch.
#ifdef SHARDED
#include "gpt2_sharded.h"
namespace training = axle::models::gpt2_sharded;
#else
#include "gpt2_training.h"
namespace training = axle::models::gpt2_training;
#endif

namespace app {
namespace {

namespace fs = std::filesystem;
namespace writing = axle::models::gpt2_writing;
using Clock = std::chrono::steady_clock;

constexpr i64 usual_context = std::min<i64>(training::extents::token, 256);
constexpr i64 usual_batch = 1024 / usual_context;
constexpr Plan from_nothing = {.steps = 2000, .batch = usual_batch, .context = usual_context, .rate = 3e-3, .seed = 1};
constexpr Plan fine_tuning = {.steps = 100, .batch = usual_batch, .context = usual_context, .rate = 1e-4, .seed = 1};
constexpr i64 held_back_tokens = 4096;

volatile std::sig_atomic_t stopped_by = 0;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

struct Options {
  explicit Options(CommandLine& command) : generation(command, 400) {
    const auto add_to_plan = [&](const char* name, auto& value, const std::string& help, auto most) {
      command.add_option(name, value, help)->check(CLI::Range(decltype(most){1}, most));
    };
    command.add_option("text", text, "The text to learn from")->required();
    command.add_option("folder", folder, "Where the results go; a run that is there is resumed")->required();
    add_to_plan("--steps", steps, "The length of the whole run; 2000, or 100 from weights", 1 << 30);
    add_to_plan("--batch", batch, "Rows of text in a step; " + std::to_string(usual_batch), training::extents::batch);
    add_to_plan("--context", context, "Tokens in a row; " + std::to_string(usual_context), training::extents::token);
    command.add_option("--rate", rate, "The peak learning rate; 3e-3, or 1e-4 from weights")
        ->check(CLI::Range(0.0, 1.0));
    command.add_option("--save-every", save_every, "Seconds between checkpoints")->check(CLI::Range(0.0, 1e9));
    command.add_option("--prompt", prompt, "The start of the sample");
    generation.sampling.temperature = 0.8;
    command.get_option("--temperature")->capture_default_str();
    seed = command.get_option("--seed")->description("Of the weights, the data order and the sample")->default_str("1");
  }

  // Puts in what the user gave.
  Plan amend(const Plan& plan) const {
    return {steps.value_or(plan.steps), batch.value_or(plan.batch), context.value_or(plan.context),
            rate.value_or(plan.rate), seed->empty() ? plan.seed : generation.seed};
  }

  GenerationOptions generation;
  std::string text;
  std::string folder;
  std::optional<i32> steps;
  std::optional<i64> batch;
  std::optional<i64> context;
  std::optional<f32> rate;
  const CLI::Option* seed = nullptr;
  double save_every = 60;
  std::string prompt = "The";
};

bool has_weights(const fs::path& checkpoint) {
  const auto is_weights = [](const fs::path& path) { return path.extension() == ".safetensors"; };
  return std::any_of(fs::directory_iterator(checkpoint), {}, is_weights);
}

// A checkpoint that another run made gives a new run its params, but not its steps and moments.
axle::runtime::HostTensors read_params(const std::string& checkpoint) {
  auto names = axle::runtime::list_safetensors(checkpoint);
  require(names.status());
  std::erase_if(*names,
                [](const std::string& name) { return name.starts_with("optim.") || name.starts_with("random."); });
  auto params = axle::runtime::read_safetensors(checkpoint, *names);
  require(params.status());
  return *std::move(params);
}

training::Session open_session(const CommandLine& command, const RunFolder& run, const Ranks& ranks) {
  if (fs::exists(run.weights())) return command.open<training::Model, training::Session>(run.weights(), ranks.get());
  const auto params = has_weights(command.checkpoint) ? read_params(command.checkpoint) : axle::runtime::HostTensors();
  std::vector<AxleNamedTensor> weights;
  for (const auto& [name, param] : params) weights.push_back({name.c_str(), param.tensor()});
  AxleModelOptions options = {};
  options.weights = weights.data();
  options.weight_count = std::ssize(weights);
  options.seed = run.record.plan.seed;
  return command.open<training::Model, training::Session>(options, ranks.get());
}

class Trainer {
 public:
  Trainer(training::Session session, const Ranks& ranks, const Corpus& corpus, RunFolder& run)
      : session_(std::move(session)), ranks_(ranks), corpus_(corpus), run_(run), plan_(run.record.plan) {}

  // Goes on until the plan's last step or a signal to any rank, and saves.
  void train(double save_every, const std::string& title) {
    const i64 report_every = std::clamp(plan_.steps / 10, 1, 100);
    std::puts("    step      loss  held back   tokens/s   seconds left");
    if (run_.step == 0) report();
    Clock::time_point saved = Clock::now();
    while (run_.step < plan_.steps) {
      if (const int signal = ranks_.greatest(stopped_by); signal != 0) {
        stopped_by = signal;
        break;
      }
      step();
      if (run_.step % report_every == 0 || run_.step == plan_.steps) report();
      if (run_.step < plan_.steps && seconds_since(saved) >= save_every) {
        run_.save(session_, title);
        saved = Clock::now();
      }
    }
    run_.save(session_, title);
  }

 private:
  // Sums over the steps since the last report.
  struct Stretch {
    double steps = 0;
    double loss = 0;
    double tokens = 0;
    double seconds = 0;
  };

  void step() {
    const Clock::time_point start = Clock::now();
    const Batch batch = corpus_.draw(plan_.seed, run_.step, plan_.batch, plan_.context);
    const Batch part = ranks_.share_of(batch);
    f32 loss = 0;
    require(session_.step_host(part.ids, part.targets, &plan_.rate, &plan_.steps, &loss, &run_.skipped));
    ++run_.step;
    if (std::isfinite(loss)) run_.record.training[run_.step] = loss;
    ++stretch_.steps;
    stretch_.loss += loss;
    stretch_.tokens += static_cast<double>(batch.ids.elements().size());
    stretch_.seconds += seconds_since(start);
  }

  f32 held_back_loss() {
    const i64 at_once = std::min(ranks_.count(), training::extents::batch);
    f32 total = 0;
    f32 rows = 0;
    for (const Batch& batch : corpus_.held_back(held_back_tokens / plan_.context + 1, at_once, plan_.context)) {
      const Batch part = ranks_.share_of(batch);
      f32 loss = 0;
      require(session_.evaluate_host(part.ids, part.targets, &loss));
      total += loss * static_cast<f32>(batch.ids.extents()[0]);
      rows += static_cast<f32>(batch.ids.extents()[0]);
    }
    return total / rows;
  }

  void report() {
    const f32 held_back = held_back_loss();
    if (std::isfinite(held_back)) run_.record.held_back[run_.step] = held_back;
    const auto [steps, loss, tokens, seconds] = std::exchange(stretch_, {});
    const auto step = static_cast<double>(run_.step);
    if (steps == 0) {
      std::printf("%8.0f %9s %10.3f\n", step, "", held_back);
    } else {
      std::printf("%8.0f %9.3f %10.3f %10.0f %14.0f\n", step, loss / steps, held_back, tokens / seconds,
                  (plan_.steps - step) * seconds / steps);
    }
    std::fflush(stdout);
  }

  training::Session session_;
  const Ranks& ranks_;
  const Corpus& corpus_;
  RunFolder& run_;
  const Plan& plan_;
  Stretch stretch_;
};

// Only the plan's context has been trained, so a text that fills it goes on from its latter half.
void write_sample(writing::Session session, text::Ids ids, const text::Tokenizer& tokenizer,
                  const GenerationOptions& options, const Plan& plan) {
  std::mt19937_64 random(plan.seed);
  Array<f32, "vocab"> logits(writing::extents::vocab);
  i32 cached = 0;
  for (i64 count = 0; count < options.tokens; ++count) {
    if (cached == 0 || cached == plan.context) {
      const i32 start = 0;
      cached = static_cast<i32>(std::min<i64>(std::ssize(ids), (plan.context + 1) / 2));
      require(session.prefill_host(View<const i32, "token">(&ids[ids.size() - cached], cached), &start, logits));
    } else {
      require(session.decode_host(&ids.back(), &cached, logits));
      ++cached;
    }
    ids.push_back(sample(logits.elements(), options.sampling, random));
    std::cout << tokenizer.decode({&ids.back(), 1}) << std::flush;
  }
  std::cout << '\n';
}

void train_and_write(const CommandLine& command, Options& options) {
  const text::Tokenizer tokenizer(command.checkpoint);
  const Corpus corpus(options.text, tokenizer);
  const std::string name = fs::path(options.text).filename();
  text::require_utf8(name, "the text's file name");
  const text::Ids prompt = tokenizer.encode(options.prompt);
  if (prompt.empty()) throw std::runtime_error("--prompt is empty; give the sample something to start from");

  std::optional<Ranks> ranks(std::in_place);
  const bool is_first = ranks->is_first();
  const bool is_pretrained = has_weights(command.checkpoint);
  RunFolder run(options.folder, command.checkpoint,
                {is_pretrained ? fine_tuning : from_nothing, corpus.fingerprint(), {}, {}}, is_first);
  const Plan& plan = run.record.plan = options.amend(run.record.plan);
  std::cout << name << " has " << corpus.size() << " tokens, and the last tenth is held back.\n";
  if (run.step >= plan.steps) {
    std::cout << "The run has taken " << run.step << " steps; give more --steps to go on.\n";
  } else {
    const std::string start = is_pretrained ? "the weights in " + command.checkpoint : "random weights";
    std::cout << (run.step > 0 ? "Resuming after step " + std::to_string(run.step) : "Starting from " + start) << ".\n";
    Trainer trainer(open_session(command, run, *ranks), *ranks, corpus, run);
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int signal) { stopped_by = signal; });
    trainer.train(options.save_every, name);
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
    if (run.skipped > 0) std::cout << run.skipped << " steps had no finite gradient; try a lower --rate.\n";
    std::cout << "Saved step " << run.step << " in " << run.weights() << ", and the curve in " << run.picture() << '\n';
  }
  ranks.reset();
  if (stopped_by != 0 || !is_first) return;

  std::cout << '\n' << options.prompt;
  write_sample(command.open<writing::Model, writing::Session>(run.weights()), prompt, tokenizer, options.generation,
               plan);
}

}  // namespace
}  // namespace app

int main(int argc, char** argv) {
  app::CommandLine command("Trains a GPT on a text file. Ctrl-C saves and stops, and the same command resumes.");
  app::Options options(command);
  const int status = command.run(argc, argv, [&] { app::train_and_write(command, options); });
  return status == 0 && app::stopped_by != 0 ? 128 + app::stopped_by : status;
}
