// Ranks the lines of a file by how near their meaning is to a query's.
#include <algorithm>
#include <iomanip>
#include <numeric>
#include <vector>

#include "apps/app.h"
#include "apps/settings.h"
#include "bert.h"
#include "text/files.h"
#include "text/tokenizer.h"

namespace {

using namespace app;
namespace bert = axle::models::bert;

struct Line {
  std::size_t index;
  text::Ids ids;
  f32 score = 0;
};

Array<f32, "batch", "channel"> embed(bert::Session& session, const std::vector<text::Ids>& sentences) {
  const auto [ids, lengths] = axle::runtime::make_sequence_inputs(sentences);
  Array<f32, "batch", "channel"> embeddings(sentences.size(), bert::extents::channel);
  require(session.forward_host(ids, lengths, embeddings));
  return embeddings;
}

// Embeddings are unit vectors, so their dot product is the cosine.
void score(bert::Session& session, const text::Ids& query, std::span<Line> lines) {
  const auto wanted = embed(session, {query});
  // Lines of like length need little padding.
  std::ranges::sort(lines, {}, [](const Line& line) { return line.ids.size(); });
  while (!lines.empty()) {
    const std::span<Line> batch = lines.first(std::min<i64>(std::ssize(lines), bert::extents::batch));
    std::vector<text::Ids> sentences;
    for (const Line& line : batch) sentences.push_back(line.ids);
    const auto found = embed(session, sentences);
    for (i64 i = 0; i < std::ssize(batch); ++i) {
      batch[i].score = std::inner_product(found.row(i).begin(), found.row(i).end(), wanted.row(0).begin(), 0.0F);
    }
    lines = lines.subspan(batch.size());
  }
}

}  // namespace

int main(int argc, char** argv) {
  CommandLine command("Prints the lines that are nearest to a query: the cosine, the line's number, and its text.");
  std::string query;
  std::string path = "-";
  std::size_t top = 10;
  command.add_option("query", query, "What to look for")->required();
  command.add_option("file", path, "UTF-8 text; - is the standard input");
  command.add_option("--top", top, "How many lines to print")->check(CLI::Range(1, 1 << 30));

  return command.run(argc, argv, [&] {
    const text::Tokenizer tokenizer(command.checkpoint);
    const i64 limit =
        std::min(Settings(command.checkpoint).sentence_limit.value_or(bert::extents::token), bert::extents::token);
    const std::vector<std::string> texts = text::read_lines(path);
    std::vector<Line> lines;
    for (std::size_t i = 0; i < texts.size(); ++i) {
      if (text::is_blank(texts[i])) continue;
      lines.push_back({i, tokenizer.encode(texts[i])});
      if (std::ssize(lines.back().ids) <= limit) continue;
      std::cerr << "line " << i + 1 << " is long, so only its first " << limit << " tokens count\n";
      lines.back().ids = tokenizer.encode(texts[i], limit);
    }

    auto session = command.open<bert::Model, bert::Session>();
    score(session, tokenizer.encode(query, limit), lines);
    std::ranges::sort(lines, {}, [](const Line& line) { return std::pair(-line.score, line.index); });
    for (const Line& line : std::span(lines).first(std::min(top, lines.size()))) {
      std::cout << std::fixed << std::setprecision(4) << line.score << '\t' << line.index + 1 << '\t'
                << texts[line.index] << '\n';
    }
  });
}
