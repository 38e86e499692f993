// How revisions are spelt.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace canvass {

inline bool IsCommit(std::string_view revision) {
  return revision.size() == 40 && std::ranges::all_of(revision, absl::ascii_isxdigit);
}

// A folder's revision is "SAMPLES-WHOLE", and "+ADAPTER" may follow. Files of format version 1 name
// it without "-WHOLE". Any other revision is the same in both.
inline std::string Version1Revision(std::string_view revision) {
  const size_t adapter = std::min(revision.find('+'), revision.size());
  return absl::StrCat(revision.substr(0, std::min(revision.find('-'), adapter)),
                      revision.substr(adapter));
}

// Whether a revision that a user has stored names the one that is served.
inline bool NamesRevision(std::string_view stored, std::string_view served) {
  return stored == served || stored == Version1Revision(served);
}

}  // namespace canvass
