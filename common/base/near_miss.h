// Tells a slip of the fingers from another word.
#pragma once

#include <algorithm>
#include <string_view>

namespace canvass {

// Whether at most `edits` insertions, deletions, changes or swaps of bytes turn `first` into
// `second`. The time is linear in the length and exponential in `edits`.
inline bool WithinEdits(std::string_view first, std::string_view second, int edits) {
  const auto shared = std::ranges::mismatch(first, second).in1 - first.begin();
  first.remove_prefix(shared);
  second.remove_prefix(shared);
  if (first.empty() || second.empty()) return std::ssize(first) + std::ssize(second) <= edits;
  if (edits == 0) return false;
  const auto after = [&](size_t in_first, size_t in_second) {
    return WithinEdits(first.substr(in_first), second.substr(in_second), edits - 1);
  };
  const bool swapped =
      first.size() > 1 && second.size() > 1 && first[0] == second[1] && first[1] == second[0];
  return after(1, 1) || after(1, 0) || after(0, 1) || (swapped && after(2, 2));
}

}  // namespace canvass
