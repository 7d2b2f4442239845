// What an application does with a whole model, through its generated header. Each function gives null or an error.
#include <string>
#include <vector>

#include "../../examples/apps/greedy.h"
#include MODEL_HEADER

namespace {

namespace model = axle::models::MODEL;
using axle::f32;
using axle::i32;
using axle::runtime::View;

const char* message_of(const axle::runtime::Status& status) {
  static std::string message;
  return status.ok() ? nullptr : (message = status.message()).c_str();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* open_session(const char* checkpoint, i32 threads, model::Session** session) {
  AxleModelOptions files = {};
  files.path = checkpoint;
  files.threads = threads;
  const auto loaded = model::Model::load(files);
  if (!loaded.ok()) return message_of(loaded.status());
  AxleSessionOptions options = {};
  options.threads = threads;
  auto created = model::Session::create(*loaded, options);
  if (!created.ok()) return message_of(created.status());
  *session = new model::Session(*std::move(created));
  return nullptr;
}

void close_session(model::Session* session) { delete session; }

#if defined(DECODE)
// Writes the `count` ids that greedy decoding puts after `id`.
const char* generate(model::Session* session, i32 id, i32 count, i32* ids) {
  std::vector<f32> logits(model::extents::vocab);
  for (i32 i = 0; i < count; ++i) {
    const auto status = session->decode(&id, &i, View<f32, "vocab">(logits.data(), logits.size()));
    if (!status.ok()) return message_of(status);
    id = ids[i] = app::index_of_largest(logits);
  }
  return nullptr;
}
#elif defined(TRANSLATE)
// Writes, for each sentence, as many greedy ids as it has itself. T5 starts from the id 0.
const char* translate(model::Session* session, i32 batch, i32 tokens, const i32* ids, const i32* lengths, i32* result) {
  using Beams = View<const i32, "batch", "beam">;
  constexpr auto words = model::extents::vocab;
  std::vector<i32> last(batch);
  const std::vector<i32> parents(batch);
  std::vector<f32> scores(batch * words);
  auto status =
      session->encode(View<const i32, "batch", "token">(ids, batch, tokens), View<const i32, "batch">(lengths, batch));
  for (i32 step = 0; step < tokens && status.ok(); ++step) {
    status = session->decode(Beams(last.data(), batch, 1), Beams(parents.data(), batch, 1),
                             View<f32, "batch", "beam", "vocab">(scores.data(), batch, 1, words));
    for (i32 i = 0; i < batch; ++i)
      last[i] = result[i * tokens + step] = app::index_of_largest({&scores[i * words], words});
  }
  return message_of(status);
}
#elif defined(CLASSIFY)
const char* classify(model::Session* session, i32 batch, const f32* pixels, f32* logits) {
  using Pixels = View<const f32, "batch", "channel", "row", "column">;
  return message_of(session->forward(Pixels(pixels, batch, 3, model::extents::row, model::extents::column),
                                     View<f32, "batch", "label">(logits, batch, model::extents::label)));
}
#else
const char* embed(model::Session* session, i32 batch, i32 tokens, const i32* ids, const i32* lengths, f32* result) {
  return message_of(session->forward(View<const i32, "batch", "token">(ids, batch, tokens),
                                     View<const i32, "batch">(lengths, batch),
                                     View<f32, "batch", "channel">(result, batch, model::extents::channel)));
}
#endif
}
#pragma GCC visibility pop
