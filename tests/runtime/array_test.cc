// Padded batches.
#include <axle/runtime/array.h>

#include <gmock/gmock.h>

namespace axle::runtime {
namespace {

using testing::ElementsAre;
using Sequences = std::vector<std::vector<i32>>;

TEST(SequenceInputs, ArePaddedOnTheRightToAMultiple) {
  const auto [ids, lengths] = make_sequence_inputs(Sequences{{5, 6, 7}, {8}}, 4);
  const View<const i32, "batch", "token"> view = ids;
  EXPECT_THAT(view.extents(), ElementsAre(2, 4));
  EXPECT_THAT(std::vector(view.data(), view.data() + 8), ElementsAre(5, 6, 7, 0, 8, 0, 0, 0));
  EXPECT_THAT(std::vector(lengths.row(0).begin(), lengths.row(0).end()), ElementsAre(3, 1));
  static_assert(!std::is_convertible_v<decltype(ids), View<const i32, "token", "batch">>);
}

TEST(SequenceInputs, GrowNoFurtherThanTheyMust) {
  EXPECT_THAT(make_sequence_inputs(Sequences{{1, 2, 3, 4}}, 4).ids.extents(), ElementsAre(1, 4));
  EXPECT_THAT(make_sequence_inputs(Sequences{{}, {1, 2, 3}}).ids.extents(), ElementsAre(2, 3));
  EXPECT_THAT(make_sequence_inputs(Sequences{}, 8).ids.extents(), ElementsAre(0, 0));
}

}  // namespace
}  // namespace axle::runtime
