#include "tools/command/mistake.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace axle::command {

std::optional<std::string> mistake_in(const std::string& report) {
  std::vector<std::string> places;
  std::vector<std::string> pieces;
  for (const absl::string_view line : absl::StrSplit(report, '\n')) {
    // Both compilers list the callers from the inside out, as FILE:LINE:COLUMN:.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 3));
    const auto is_number = [&](int i) { return !fields[i].empty() && absl::ascii_isdigit(fields[i][0]); };
    if (fields.size() < 4 || !is_number(1) || !is_number(2)) continue;
    const std::string place = absl::StrCat(fields[0], ":", fields[1]);
    const bool is_library = absl::StrContains(place, "include/axle/") || absl::StrContains(place, "include/c++/");
    if (!is_library && !std::ranges::contains(places, place)) places.push_back(place);
    if (!pieces.empty() || !absl::StrContains(line, "axle::AxleError<")) continue;
    const std::vector<std::string> parts = absl::StrSplit(fields[3], '"');
    for (std::size_t i = 1; i < parts.size(); i += 2) pieces.push_back(parts[i]);
  }
  if (pieces.size() < 3 || places.empty()) return std::nullopt;
  std::string text = absl::StrCat(places[0], ": ", pieces[0], " in ", pieces[1], ": ",
                                  absl::StrJoin(pieces.begin() + 2, pieces.end(), " "));
  for (const std::string& caller : places | std::views::drop(1)) absl::StrAppend(&text, "\n  called from ", caller);
  return text;
}

}  // namespace axle::command
