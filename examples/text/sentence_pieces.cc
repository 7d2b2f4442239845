// The SentencePiece library as a Vocabulary.
#include <algorithm>
#include <cstdint>  // which SentencePiece's header uses and does not include
#include <iterator>

#include <sentencepiece_processor.h>

#include "text/vocabulary.h"

namespace text {
namespace {

class SentencePieces : public Vocabulary {
 public:
  explicit SentencePieces(const std::filesystem::path& path) {
    const auto status = processor_.Load(path.string());
    if (!status.ok()) throw std::runtime_error("cannot load " + path.string() + ": " + status.ToString());
  }

  void encode(std::string_view text, Ids& ids) const override {
    std::ranges::copy(processor_.EncodeAsIds(text), std::back_inserter(ids));
  }

  std::string decode(std::span<const std::int32_t> ids) const override {
    Ids known;
    std::ranges::copy_if(ids, std::back_inserter(known), [&](int id) { return id < processor_.GetPieceSize(); });
    return processor_.DecodeIds(known);
  }

 private:
  sentencepiece::SentencePieceProcessor processor_;
};

}  // namespace

std::unique_ptr<Vocabulary> make_sentence_pieces(const std::filesystem::path& path) {
  return std::make_unique<SentencePieces>(path);
}

}  // namespace text
