#include "scheduler/api/unknown_fields.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/log.h"
#include "common/base/near_miss.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

bool StandsFor(const std::string& lower_key, const KnownField& field) {
  const std::vector<std::string_view> synonyms =
      absl::StrSplit(field.synonyms, ' ', absl::SkipEmpty());
  const int slips = field.name.size() < 4 ? 0 : field.name.size() < 8 ? 1 : 2;
  return std::ranges::count(synonyms, lower_key) > 0 || WithinEdits(lower_key, field.name, slips);
}

}  // namespace

absl::Status CheckUnknownFields(const Json& object, std::span<const KnownField> known,
                                std::string_view path, IgnoredFields& ignored) {
  std::vector<KnownField> absent;
  for (const KnownField& field : known) {
    if (Member(object, field.name).is_null()) absent.push_back(field);
  }
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(known, key, &KnownField::name) > 0 || value.is_null()) continue;
    const std::string lower = absl::AsciiStrToLower(key);
    if (lower == "assets" || lower.starts_with("image"))
      return Invalid("images are not supported, so the field ", Quoted(key), " cannot be read");
    for (const KnownField& field : absent) {
      if (StandsFor(lower, field))
        return Invalid("unknown field ", Quoted(key), "; did you mean ", Quoted(field.name), "?");
    }
    if (ignored.size() < kMaxIgnoredFields) ignored.push_back(absl::StrCat(path, key));
  }
  return absl::OkStatus();
}

void LogIgnoredFields(std::string_view name, const IgnoredFields& ignored) {
  for (const std::string& field : ignored)
    Log(name, ": the unknown field ", Quoted(field), " is ignored");
}

}  // namespace canvass
