#include "tools/command/mistake.h"

#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace axle::command {

std::optional<std::string> mistake_in(const std::string& report) {
  std::string place;
  std::vector<std::string> pieces;
  for (const absl::string_view line : absl::StrSplit(report, '\n')) {
    // Both compilers list the callers from the inside out, as FILE:LINE:COLUMN:.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 3));
    const auto is_number = [&](int i) { return !fields[i].empty() && absl::ascii_isdigit(fields[i][0]); };
    if (fields.size() < 4 || !is_number(1) || !is_number(2)) continue;
    if (place.empty() && !absl::StrContains(fields[0], "include/axle/"))
      place = absl::StrCat(fields[0], ":", fields[1], ": ");
    if (!pieces.empty() || !absl::StrContains(line, "axle::AxleError<")) continue;
    const std::vector<std::string> parts = absl::StrSplit(line, '"');
    for (std::size_t i = 1; i < parts.size(); i += 2) pieces.push_back(parts[i]);
  }
  if (pieces.size() < 3) return std::nullopt;
  return absl::StrCat(place, pieces[0], " in ", pieces[1], ": ", absl::StrJoin(pieces.begin() + 2, pieces.end(), " "));
}

}  // namespace axle::command
