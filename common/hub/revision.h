// How revisions, and the names of adapted models, are spelt.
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

// "ID+ADAPTER@COMMIT" for "ID@COMMIT". An empty `adapter` changes nothing, here and below.
inline std::string AdaptedName(std::string base, std::string_view adapter) {
  if (!adapter.empty())
    base.insert(std::min(base.find('@'), base.size()), absl::StrCat("+", adapter));
  return base;
}

inline std::string BaseName(std::string name, std::string_view adapter) {
  const size_t end = std::min(name.find('@'), name.size());
  if (!adapter.empty() && end > adapter.size())
    name.erase(end - adapter.size() - 1, adapter.size() + 1);
  return name;
}

// Whether `wanted` names that model: by its id or its adapter's name, with or without a revision. A
// base's id never names an adapter, unless the revision has the adapter's digest.
inline bool NamesModel(std::string_view wanted, const std::string& name, std::string_view revision,
                       std::string_view adapter) {
  if (wanted == name || wanted == absl::StrCat(name, "@", revision)) return true;
  const auto id_of = [](std::string_view text) { return text.substr(0, text.find('@')); };
  const std::string_view id = id_of(wanted);
  const std::string_view pin = wanted.substr(wanted.rfind('@') + 1);
  const bool own = id == id_of(name) || (!adapter.empty() && id == adapter);
  if (id == wanted) return own;
  if (NamesRevision(pin, revision)) return own || id == id_of(BaseName(name, adapter));
  return own && name.ends_with(absl::StrCat("@", pin));
}

}  // namespace canvass
