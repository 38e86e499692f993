#include "learn/cases/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text/unicode.h"

namespace canvass {

std::string LooseName(std::string_view name) {
  constexpr size_t kMaxNameBytes = 1000;  // Longer text is no name, and could be slow to fold.
  if (name.size() > kMaxNameBytes || !IsUtf8(name)) return std::string(name);
  const std::string folded(absl::StripAsciiWhitespace(FoldCase(name)));
  return absl::StrCat(
      folded.starts_with('-') ? "-" : "",
      absl::StrJoin(absl::StrSplit(folded, absl::ByAnyChar(" \t\n_-"), absl::SkipEmpty()), " "),
      folded.ends_with('-') ? "-" : "");
}

NameIndex::NameIndex(std::vector<std::string> names) : names_(std::move(names)) {
  for (size_t i = 0; i < names_.size(); ++i) places_.emplace(LooseName(names_[i]), i);
}

std::vector<size_t> NameIndex::Find(const std::string& name) const {
  std::vector<size_t> found;
  for (auto [at, end] = places_.equal_range(LooseName(name)); at != end; ++at)
    found.push_back(at->second);
  const auto differs = [&](size_t place) { return names_[place] != name; };
  if (!std::ranges::all_of(found, differs)) std::erase_if(found, differs);
  return found;
}

}  // namespace canvass
