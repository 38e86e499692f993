#include "common/cost/profile.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/digest.h"
#include "common/base/file.h"
#include "common/base/status.h"

namespace canvass {
namespace {

absl::StatusOr<StrategyCost> ReadStrategyCost(const profile::v1::StrategyCost& message) {
  const auto* level = std::ranges::find(kConsistencyNames, message.consistency());
  if (level == kConsistencyNames.end())
    return Invalid("consistency must be exact, isolated or joint");
  StrategyCost cost{message.name(), static_cast<Consistency>(level - kConsistencyNames.begin()),
                    message.pass_tokens(), message.wave_tokens()};
  for (int i = 0; i < kNumTerms; ++i) {
    const auto ms = message.ms_per().find(kTermNames[i]);
    if (ms == message.ms_per().end() || !(ms->second >= 0 && ms->second <= 1 << 30))
      return Invalid(kTermNames[i], " must be a number from 0 to ", 1 << 30);
    cost.ms[i] = ms->second;
  }
  cost.family = message.family();
  cost.error = message.error();
  if (!(cost.error >= 0 && cost.error <= 1)) return Invalid("error must be a number from 0 to 1");
  if (cost.pass_tokens > 0 && cost.wave_tokens >= 0 && cost.FullPassMs() > 0) return cost;
  return Invalid("pass_tokens and ms_per must give a pass that takes time");
}

}  // namespace

profile::v1::Profile ToMessage(const Profile& profile) {
  profile::v1::Profile message;
  message.set_format_version(kProfileFormatVersion);
  message.set_model(profile.model);
  message.set_revision(profile.revision);
  message.set_dtype(profile.dtype);
  message.set_device(profile.device);
  message.set_kind(profile.full ? "full" : "short");
  for (const StrategyCost& cost : profile.strategies) {
    profile::v1::StrategyCost& entry = *message.add_strategies();
    entry.set_name(cost.name);
    entry.set_consistency(kConsistencyNames[static_cast<int>(cost.consistency)]);
    entry.set_pass_tokens(cost.pass_tokens);
    entry.set_wave_tokens(cost.wave_tokens);
    entry.set_family(cost.family);
    entry.set_error(cost.error);
    for (int i = 0; i < kNumTerms; ++i) (*entry.mutable_ms_per())[kTermNames[i]] = cost.ms[i];
  }
  for (const auto& [strategy, shape, ms] : profile.timings) {
    profile::v1::Timing& entry = *message.add_timings();
    entry.set_strategy(strategy);
    entry.set_state_tokens(shape.state_tokens);
    entry.set_cached_tokens(shape.cached_tokens);
    entry.set_questions(shape.questions);
    entry.set_question_tokens(shape.question_tokens);
    entry.set_ms(ms);
  }
  return message;
}

absl::StatusOr<Profile> FromMessage(const profile::v1::Profile& message) {
  if (message.format_version() <= 0) return Invalid("it is no profile: it has no format_version");
  if (message.format_version() > kProfileFormatVersion) {
    return Invalid("it has format version ", message.format_version(),
                   ", and this release reads up to ", kProfileFormatVersion);
  }
  Profile profile{message.model(), message.revision(), message.dtype(), message.device(),
                  message.kind() == "full"};
  for (const profile::v1::StrategyCost& entry : message.strategies()) {
    CANVASS_ASSIGN_OR_RETURN(profile.strategies.emplace_back(), ReadStrategyCost(entry));
  }
  if (profile.strategies.empty()) return Invalid("strategies must be one or more");
  for (const profile::v1::Timing& one : message.timings()) {
    profile.timings.push_back(
        {one.strategy(),
         {one.state_tokens(), one.cached_tokens(), one.questions(), one.question_tokens()},
         one.ms()});
  }
  return profile;
}

std::string FormatProfile(const Profile& profile) {
  std::string json;
  google::protobuf::util::MessageToJsonString(ToMessage(profile), &json,
                                              {.add_whitespace = true,
                                               .always_print_fields_with_no_presence = true,
                                               .preserve_proto_field_names = true})
      .IgnoreError();
  return json;
}

absl::StatusOr<Profile> ParseProfile(std::string_view json) {
  profile::v1::Profile message;
  CANVASS_RETURN_IF_ERROR(google::protobuf::util::JsonStringToMessage(
      absl::StripPrefix(json, "\xef\xbb\xbf"), &message, {.ignore_unknown_fields = true}));
  return FromMessage(message);
}

std::string ProfilePath(const std::string& folder, const Profile& profile) {
  const std::string base = folder.empty() ? CacheFolder("profiles") : folder;
  if (base.empty()) return "";
  const std::string name = profile.model.substr(0, std::min<size_t>(profile.model.find('@'), 150));
  return absl::StrCat(base, "/", absl::StrReplaceAll(name, {{"/", "--"}}), "-", profile.dtype, "-",
                      Sha256(profile.revision + "\n" + profile.device).substr(0, 12), ".json");
}

}  // namespace canvass
