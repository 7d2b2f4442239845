// Translates each line of a file with T5, in batches and by beam search.
#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include "apps/app.h"
#include "apps/beam_search.h"
#include "apps/settings.h"
#include "t5.h"
#include "text/files.h"
#include "text/tokenizer.h"

namespace {

using namespace app;
using text::Ids;
namespace t5 = axle::models::t5;

class Translator {
 public:
  Translator(t5::Session session, i32 start, i32 end)
      : session_(std::move(session)), start_(start), end_(end), choices_(t5::extents::vocab) {
    std::iota(choices_.begin(), choices_.end(), 0);
  }

  // From now on only these tokens are scored, which makes the largest matrix of a step small.
  void restrict_to(std::set<i32> ids) {
    ids.insert(end_);
    if (std::ssize(ids) > t5::extents::choice) {
      throw std::runtime_error("the shortlist and the input have " + std::to_string(ids.size()) +
                               " different tokens, but at most " + std::to_string(t5::extents::choice) + " fit");
    }
    choices_.assign(ids.begin(), ids.end());
    require(session_.select_host(View<const i32, "choice">(choices_.data(), choices_.size())));
    is_restricted_ = true;
  }

  std::vector<BeamSearch> translate(std::span<const Ids> sentences, i64 width, i64 most_tokens) {
    const auto [ids, lengths] = axle::runtime::make_sequence_inputs(sentences);
    require(session_.encode_host(ids, lengths));
    std::vector searches(sentences.size(), BeamSearch(width, end_));
    for (i64 i = 0; i < most_tokens && !std::ranges::all_of(searches, &BeamSearch::is_done); ++i) step(searches);
    return searches;
  }

 private:
  void step(std::vector<BeamSearch>& searches) {
    const i64 batch = std::ssize(searches);
    const i64 beams = std::ssize(searches[0].beams());
    Array<i32, "batch", "beam"> ids(batch, beams);
    Array<i32, "batch", "beam"> parents(batch, beams);
    for (i64 i = 0; i < batch; ++i) {
      for (i64 j = 0; j < beams; ++j) {
        const BeamSearch::Beam& beam = searches[i].beams()[j];
        ids.row(i)[j] = beam.ids.empty() ? start_ : beam.ids.back();
        parents.row(i)[j] = beam.parent;
      }
    }
    const i64 each = beams * std::ssize(choices_);
    scores_.resize(batch * each);
    using Whole = View<f32, "batch", "beam", "vocab">;
    using Selected = View<f32, "batch", "beam", "choice">;
    require(is_restricted_
                ? session_.decode_selected_host(ids, parents, Selected(scores_.data(), batch, beams, choices_.size()))
                : session_.decode_host(ids, parents, Whole(scores_.data(), batch, beams, choices_.size())));
    for (i64 i = 0; i < batch; ++i) searches[i].step(std::span(scores_).subspan(i * each, each), choices_);
  }

  t5::Session session_;
  i32 start_;
  i32 end_;
  Ids choices_;
  bool is_restricted_ = false;
  std::vector<f32> scores_;
};

// The lines that have text: where they stand, and their ids after the task's.
struct Sentences {
  Sentences(const std::vector<std::string>& lines, const std::string& task, const text::Tokenizer& tokenizer) {
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (text::is_blank(lines[i])) continue;
      places.push_back(i);
      ids.push_back(tokenizer.encode(task + " " + lines[i]));
      if (std::ssize(ids.back()) <= t5::extents::token) continue;
      throw std::runtime_error("line " + std::to_string(i + 1) + " has " + std::to_string(ids.back().size()) +
                               " tokens, but at most " + std::to_string(t5::extents::token) +
                               " fit; put each sentence on a line of its own");
    }
  }

  std::vector<std::size_t> places;
  std::vector<Ids> ids;
};

// Names and numbers pass through a translation, so the input's own tokens are allowed too.
std::set<i32> shortlist(const std::string& path, const Sentences& sentences, const text::Tokenizer& tokenizer) {
  std::set<i32> all;
  for (const Ids& ids : sentences.ids) all.insert(ids.begin(), ids.end());
  for (const std::string& line : text::read_lines(path)) {
    for (const i32 id : tokenizer.encode_bare(line)) all.insert(id);
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  CommandLine command("Translates each line of English text.");
  std::string path = "-";
  std::string language = "German";
  std::string task;
  std::string words;
  i64 width = t5::extents::beam;
  i64 most_tokens = t5::extents::target;
  command.add_option("file", path, "UTF-8 text, a sentence on each line; - is the standard input");
  auto* to = command.add_option("--to", language, "The language to write");
  to->transform(CLI::IsMember({"French", "German", "Romanian"}, CLI::ignore_case));
  auto* other = command.add_option("--task", task, "Another instruction to put before each line, such as summarize:");
  other->excludes(to);
  command.add_option("--beams", width, "1 is greedy")->check(CLI::Range(i64{1}, width));
  command.add_option("--tokens", most_tokens, "The most tokens of a translation")
      ->check(CLI::Range(i64{1}, most_tokens));
  command.add_option("--shortlist", words, "A text or a list of words; only its tokens and the input's are written");

  return command.run(argc, argv, [&] {
    const text::Tokenizer tokenizer(command.checkpoint);
    const Settings settings(command.checkpoint);
    // T5's own are the defaults.
    const i32 end = settings.ends.empty() ? 1 : settings.ends[0];
    const std::vector<std::string> lines = text::read_lines(path);
    const Sentences sentences(lines, other->count() > 0 ? task : "translate English to " + language + ":", tokenizer);
    Translator translator(command.open<t5::Model, t5::Session>(), settings.start.value_or(0), end);
    if (!words.empty()) translator.restrict_to(shortlist(words, sentences, tokenizer));

    // Blank lines stay, so that the output lines up with the input.
    std::size_t printed = 0;
    for (std::size_t done = 0; done < sentences.ids.size();) {
      const std::span rest = std::span(sentences.ids).subspan(done);
      const std::span batch = rest.first(std::min<i64>(std::ssize(rest), t5::extents::batch));
      for (const BeamSearch& search : translator.translate(batch, width, most_tokens)) {
        const std::size_t place = sentences.places[done++];
        const Ids ids = search.best();
        std::cout << std::string(place - printed, '\n') << tokenizer.decode(ids) << '\n' << std::flush;
        printed = place + 1;
        if (ids.back() != end) std::cerr << "the translation of line " << printed << " is cut off\n";
      }
    }
    std::cout << std::string(lines.size() - printed, '\n');
  });
}
