#include "learn/cases/problems.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_join.h"
#include "common/base/status.h"

namespace canvass {

void Problems::Add(int64_t line, std::string_view message) {
  constexpr size_t kMaxLines = 10;
  Kind& kind = kinds_[std::string(message)];
  if (kind.lines.size() < kMaxLines) kind.lines.push_back(line);
  ++kind.count;
  ++count_;
}

absl::Status Problems::Report(std::string_view file) const {
  // More kinds than this means a wrong column, which the first few show.
  constexpr size_t kMaxKinds = 200;
  if (count_ == 0) return absl::OkStatus();
  std::vector<std::pair<std::string, Kind>> kinds(kinds_.begin(), kinds_.end());
  std::ranges::sort(
      kinds, {}, [](const auto& one) { return std::pair(-one.second.count, one.second.lines[0]); });
  std::string text = absl::StrCat(file, " has ", count_, count_ == 1 ? " problem:" : " problems:");
  for (const auto& [message, kind] : std::span(kinds).first(std::min(kinds.size(), kMaxKinds))) {
    absl::StrAppend(&text, "\n  ",
                    kind.count == 1 ? "line " : absl::StrCat(kind.count, " times, on lines "),
                    absl::StrJoin(kind.lines, ", "),
                    kind.count > std::ssize(kind.lines) ? ", …" : "", ": ", message);
  }
  if (kinds.size() > kMaxKinds)
    absl::StrAppend(&text, "\n  and ", kinds.size() - kMaxKinds, " more kinds");
  return Invalid(text);
}

}  // namespace canvass
