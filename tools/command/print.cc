// Tensors as text, with the fewest digits that read back to the same value.
#include "tools/command/print.h"

#include <array>
#include <charconv>
#include <cstring>

#include <axle/narrow_float.h>

namespace axle::command {
namespace {

constexpr i64 most_shown_whole = 4096;
// How many are shown at each end of an axis of a larger tensor.
constexpr i64 edge = 3;

template <class T>
std::string format(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  std::array<char, 32> text{};
  if constexpr (NarrowFloat<T>) {
    std::to_chars(text.begin(), text.end(), static_cast<f32>(widen(value)));
  } else {
    std::to_chars(text.begin(), text.end(), value);
  }
  // The sign of a NaN means nothing.
  return std::strcmp(text.data(), "-nan") == 0 ? "nan" : text.data();
}

std::string format_bool(const std::byte* element) { return *element == std::byte{0} ? "false" : "true"; }

// In the order of DType.
constexpr std::array formats = {format<f64>, format<f32>, format<f16>, format<bf16>, format<i64>,
                                format<i32>, format<i8>,  format<u8>,  format_bool};

}  // namespace

void print_tensor(std::ostream& out, const std::string& name, const runtime::HostTensor& tensor) {
  const std::vector<i64>& extents = tensor.extents;
  const i64 count = std::ssize(tensor.data) / size_of(tensor.dtype);
  const auto element = [&](i64 position) {
    return formats[static_cast<std::size_t>(tensor.dtype)](&tensor.data[position * size_of(tensor.dtype)]);
  };
  const auto next_shown = [&](i64 index, i64 extent) {
    return count > most_shown_whole && extent > 2 * edge && index + 1 == edge ? extent - edge : index + 1;
  };

  out << name << ": " << name_of(tensor.dtype) << '[';
  for (std::size_t a = 0; a < extents.size(); ++a) out << (a == 0 ? "" : ", ") << tensor.axes[a] << " = " << extents[a];
  out << (extents.empty() ? "] = " + element(0) : "]") << '\n';
  if (extents.empty() || count == 0) return;

  const i64 length = extents.back();
  std::vector<i64> outer(extents.size() - 1);
  for (bool more = true; more;) {
    i64 row = 0;
    out << ' ';
    for (std::size_t a = 0; a < outer.size(); ++a) {
      out << ' ' << tensor.axes[a] << ' ' << outer[a] << (a + 1 == outer.size() ? ':' : ',');
      row = row * extents[a] + outer[a];
    }
    for (i64 i = 0; i < length; i = next_shown(i, length)) {
      out << ' ' << element(row * length + i) << (next_shown(i, length) == i + 1 ? "" : " ...");
    }
    out << '\n';
    more = false;
    for (std::size_t a = outer.size(); a-- > 0 && !more;) {
      const i64 next = next_shown(outer[a], extents[a]);
      if (next != outer[a] + 1) out << "  ...\n";
      more = next < extents[a];
      outer[a] = more ? next : 0;
    }
  }
}

}  // namespace axle::command
