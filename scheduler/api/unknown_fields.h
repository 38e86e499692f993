// Decides what becomes of a field that the System One format does not have.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/base/json.h"

namespace canvass {

struct KnownField {
  std::string_view name;
  std::string_view synonyms;  // What other formats call it, with spaces between.
};

// The paths of the fields that a request had and that were not used, such as "temperature" or
// "questions.team.weight". Only the first kMaxIgnoredFields are listed.
using IgnoredFields = std::vector<std::string>;
inline constexpr size_t kMaxIgnoredFields = 64;

// Refuses a field of `object` that holds images, or that seems to stand in for a known field that
// is absent. Adds any other unknown one to `ignored`, after `path`.
absl::Status CheckUnknownFields(const Json& object, std::span<const KnownField> known,
                                std::string_view path, IgnoredFields& ignored);

// For a request that comes from the file `name`.
void LogIgnoredFields(std::string_view name, const IgnoredFields& ignored);

}  // namespace canvass
