// Mistakes that must not compile. Each line with a `refused:` comment gives exactly one error, whose line holds all the
// words of the comment; whatever goes on to use its result gives none.
#include <axle/axle.h>

using namespace axle;

constexpr Axis<"batch"> batch;
constexpr Axis<"token"> token;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"channel"> channel;

using Grid = Tensor<f32, "batch", "token">;
using Row = Tensor<f32, "token">;
using Column = Tensor<f32, "batch">;
using Ids = Tensor<i32, "batch", "token">;
using Logits = Tensor<f32, "batch", "token", "vocab">;
using Full = Tensor<f32, "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p">;

void mistakes(Builder b, Grid x, Row row, Column column, Ids ids, Logits logits, Full full) {
  auto wrong = sum(x, vocab);  // refused: AxisNotFound "sum" `vocab` f32[batch, token]
  Grid later = nn::softmax(exp(wrong + x) * 2 - mean(wrong, channel), token);
  later += wrong;
  wrong += later;
  b.output("y", where(wrong == x, broadcast(-wrong, wrong.dim(token)), gather(wrong, ids, token)), batch);

  row + column;                        // refused: ShapeMismatch "operator+" `token` `batch` broadcast
  x == ids;                            // refused: DTypeMismatch "operator==" f32 i32
  ids * 0.5;                           // refused: DTypeMismatch "operator*" floating i32
  !x;                                  // refused: DTypeMismatch "operator!" bool f32
  row += x;                            // refused: ShapeMismatch "operator+=" `batch`
  exp(ids);                            // refused: DTypeMismatch "exp" floats i32
  maximum(column, row);                // refused: ShapeMismatch "maximum" `token` `batch`
  where(x, 1, 0);                      // refused: DTypeMismatch "where" condition f32
  max(x, token, token);                // refused: DuplicateAxis "max" `token`
  sum(x > 0);                          // refused: DTypeMismatch "sum" bool
  mean(ids, token);                    // refused: DTypeMismatch "mean" floats i32
  variance(x, channel);                // refused: AxisNotFound "variance" `channel`
  min(x, Axis<"sixteen_letters_">{});  // refused: AxisNotFound "min" `sixteen_letters_`
  order(x, token, batch, vocab);       // refused: AxisNotFound "order" `vocab`
  argmax(x, vocab);                    // refused: AxisNotFound "argmax" `vocab`
  gather(x, row, token);               // refused: DTypeMismatch "gather" ids f32

  rename(x, token, batch);     // refused: DuplicateAxis "rename" `batch`
  order(x, token);             // refused: ShapeMismatch "order" `batch`
  broadcast(x, token = 2);     // refused: DuplicateAxis "broadcast" `token`
  broadcast(full, token = 2);  // refused: LimitExceeded "broadcast" rank 16
  x.dim(vocab).size();         // refused: AxisNotFound "dim" `vocab`

  Grid fewer = row;                         // refused: ShapeMismatch conversion `batch` f32[token]
  Grid other = ids;                         // refused: DTypeMismatch conversion i32 f32
  Tensor<f32, "token", "token"> twice = x;  // refused: DuplicateAxis conversion `token`
  b.input<f32>("x", batch = 1, batch = 2);  // refused: DuplicateAxis "input" `batch`
  b.param<f32>("w", vocab = 1, vocab = 2);  // refused: DuplicateAxis "param" `vocab`
  b.output("y", x, token, batch, channel);  // refused: AxisNotFound "output" `channel`

  nn::embedding(x, ids, vocab);                       // refused: AxisNotFound "nn::embedding" `vocab`
  nn::sparse_cross_entropy(logits, x, vocab);         // refused: DTypeMismatch "nn::sparse_cross_entropy" targets f32
  nn::sparse_cross_entropy(logits, ids, channel);     // refused: AxisNotFound "nn::sparse_cross_entropy" `channel`
  nn::sparse_cross_entropy_mean(logits, ids, token);  // refused: ShapeMismatch "nn::sparse_cross_entropy_mean" `vocab`
  nn::log_softmax(x, vocab);                          // refused: AxisNotFound "nn::log_softmax" `vocab`
  nn::rms_norm(row, column, token);                   // refused: ShapeMismatch "nn::rms_norm" `batch`
  nn::layer_norm(x, row, cast<f16>(row), token);      // refused: DTypeMismatch "nn::layer_norm" f32 f16
  nn::gelu(ids);                                      // refused: DTypeMismatch "nn::gelu" i32
}
