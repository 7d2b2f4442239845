// Arguments that own their data, and padded batches of sequences.
#pragma once

#include <algorithm>
#include <concepts>
#include <span>
#include <tuple>
#include <vector>

#include <axle/runtime/session.h>

namespace axle::runtime {

// Zeroed host memory that is passed wherever a View of the same type and axes is taken.
template <Element T, Name... Axes>
  requires(!std::same_as<T, bool>)
class Array {
 public:
  template <std::integral... Extents>
    requires(sizeof...(Extents) == sizeof...(Axes))
  explicit Array(Extents... extents) : extents_{static_cast<i64>(extents)...}, elements_((i64{1} * ... * extents)) {}

  operator View<T, Axes...>() { return view(elements_.data()); }
  operator View<const T, Axes...>() const { return view(elements_.data()); }

  const std::array<i64, sizeof...(Axes)>& extents() const { return extents_; }
  std::span<T> elements() { return elements_; }
  std::span<const T> elements() const { return elements_; }
  // The elements along the last axis, at a row-major position among the others.
  std::span<T> row(i64 index) { return elements().subspan(index * extents_.back(), extents_.back()); }
  std::span<const T> row(i64 index) const { return elements().subspan(index * extents_.back(), extents_.back()); }

 private:
  template <class Viewed>
  View<Viewed, Axes...> view(Viewed* data) const {
    return std::apply([&](auto... extents) { return View<Viewed, Axes...>(data, extents...); }, extents_);
  }

  std::array<i64, sizeof...(Axes)> extents_;
  std::vector<T> elements_;
};

template <Name Batch, Name Token>
struct SequenceInputs {
  Array<i32, Batch, Token> ids;
  Array<i32, Batch> lengths;
};

// Pads the sequences on the right with 0 to the longest length, rounded up to a multiple if that is above 1.
template <Name Batch = "batch", Name Token = "token">
SequenceInputs<Batch, Token> make_sequence_inputs(std::span<const std::vector<i32>> sequences, i64 multiple = 1) {
  i64 width = 0;
  for (const std::vector<i32>& sequence : sequences) width = std::max<i64>(width, std::ssize(sequence));
  if (multiple > 1) width += (multiple - width % multiple) % multiple;
  SequenceInputs<Batch, Token> inputs = {Array<i32, Batch, Token>(sequences.size(), width),
                                         Array<i32, Batch>(sequences.size())};
  for (i64 i = 0; i < std::ssize(sequences); ++i) {
    std::ranges::copy(sequences[i], inputs.ids.row(i).begin());
    inputs.lengths.elements()[i] = static_cast<i32>(sequences[i].size());
  }
  return inputs;
}

}  // namespace axle::runtime
