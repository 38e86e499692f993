#include "common/profile/profile.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "common/digest.h"
#include "common/file.h"
#include "common/json_fields.h"
#include "common/status.h"

namespace canvass {
namespace {

StrategyCost ParseStrategyCost(const Json& json, JsonFields& fields) {
  const auto* level = std::ranges::find(kConsistencyNames, fields.Text(json, "consistency"));
  fields.Check(level != kConsistencyNames.end(), "consistency", "exact, isolated or joint");
  StrategyCost cost{.name = fields.Text(json, "name"),
                    .consistency = static_cast<Consistency>(level - kConsistencyNames.begin()),
                    .pass_tokens = fields.Count(json, "pass_tokens", 1),
                    .wave_tokens = fields.Count(json, "wave_tokens")};
  for (int i = 0; i < kNumTerms; ++i)
    cost.ms[i] = fields.Number(Member(json, "ms_per"), kTermNames[i]);
  fields.Check(cost.FullPassMs() > 0, "ms_per", "more than zero for a pass of state tokens");
  return cost;
}

}  // namespace

std::string FormatProfile(const Profile& profile) {
  Json strategies = Json::array();
  for (const StrategyCost& cost : profile.strategies) {
    Json ms = Json::object();
    for (int i = 0; i < kNumTerms; ++i) ms[kTermNames[i]] = cost.ms[i];
    strategies.push_back({{"name", cost.name},
                          {"consistency", kConsistencyNames[static_cast<int>(cost.consistency)]},
                          {"pass_tokens", cost.pass_tokens},
                          {"wave_tokens", cost.wave_tokens},
                          {"ms_per", ms}});
  }
  Json timings = Json::array();
  for (const auto& [strategy, shape, ms] : profile.timings) {
    timings.push_back({{"strategy", strategy},
                       {"state_tokens", shape.state_tokens},
                       {"cached_tokens", shape.cached_tokens},
                       {"questions", shape.questions},
                       {"question_tokens", shape.question_tokens},
                       {"ms", ms}});
  }
  const Json json = {{"format_version", kProfileFormatVersion},
                     {"model", profile.model},
                     {"revision", profile.revision},
                     {"dtype", profile.dtype},
                     {"device", profile.device},
                     {"kind", profile.full ? "full" : "short"},
                     {"strategies", strategies},
                     {"timings", timings}};
  return json.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

absl::StatusOr<Profile> ParseProfile(std::string_view json) {
  CANVASS_ASSIGN_OR_RETURN(const Json root, ParseJson(json));
  JsonFields fields;
  if (const int version = fields.Count(root, "format_version", 1);
      version > kProfileFormatVersion) {
    return Invalid("it has format version ", version, ", and this release reads up to ",
                   kProfileFormatVersion);
  }
  Profile profile{.model = fields.Text(root, "model"),
                  .revision = fields.Text(root, "revision"),
                  .dtype = fields.Text(root, "dtype"),
                  .device = fields.Text(root, "device"),
                  .full = fields.Text(root, "kind") == "full"};
  for (const Json& entry : fields.List(root, "strategies"))
    profile.strategies.push_back(ParseStrategyCost(entry, fields));
  fields.Check(!profile.strategies.empty(), "strategies", "one or more");
  for (const Json& entry : fields.List(root, "timings")) {
    profile.timings.push_back(
        {fields.Text(entry, "strategy"),
         {fields.Count(entry, "state_tokens"), fields.Count(entry, "cached_tokens"),
          fields.Count(entry, "questions"), fields.Count(entry, "question_tokens")},
         fields.Number(entry, "ms", 1e-6)});
  }
  CANVASS_RETURN_IF_ERROR(fields.status());
  return profile;
}

std::string ProfilePath(const std::string& folder, const Profile& profile) {
  const std::string base = folder.empty() ? CacheFolder("profiles") : folder;
  if (base.empty()) return "";
  const std::string name = profile.model.substr(0, std::min<size_t>(profile.model.find('@'), 150));
  return absl::StrCat(base, "/", absl::StrReplaceAll(name, {{"/", "--"}}), "-", profile.dtype, "-",
                      Sha256(profile.revision + "\n" + profile.device).substr(0, 12), ".json");
}

}  // namespace canvass
