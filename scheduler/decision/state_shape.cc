#include "scheduler/decision/state_shape.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/base/json.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// With more than this, the keys are data and not the names of fields.
constexpr size_t kMaxFields = 256;

absl::StatusOr<Json> AsJson(const v1::Content& state) {
  if (state.has_json()) return ParseJson(state.json(), kMaxJsonDepth, kMaxRequestValues);
  return absl::StatusOr<Json>(std::in_place, "");
}

bool IsBlankValue(const Json& value) {
  if (value.is_string())
    return absl::StripAsciiWhitespace(value.get_ref<const std::string&>()).empty();
  return value.is_null() ||
         (value.is_structured() && std::all_of(value.begin(), value.end(), IsBlankValue));
}

}  // namespace

bool IsBlank(const v1::Content& state) {
  if (!state.has_json()) return absl::StripAsciiWhitespace(state.text()).empty();
  return IsBlankValue(AsJson(state).value_or(Json()));
}

StateShape StateShape::Of(std::span<const v1::Content* const> states) {
  StateShape shape{Kind::kObject};
  std::map<std::string, size_t> counts;
  size_t texts = 0;
  for (const v1::Content* state : states) {
    const Json json = AsJson(*state).value_or(Json());
    if (json.is_string()) ++texts;
    if (!json.is_object()) shape.kind = Kind::kAny;
    if (!json.is_object()) continue;
    for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
      if (counts[name]++ == 0) shape.fields.push_back({name});
    }
  }
  for (Field& field : shape.fields) field.required = counts[field.name] >= states.size();
  if (texts == states.size()) return {Kind::kText};
  const bool shared = std::ranges::any_of(shape.fields, &Field::required);
  return shape.kind == Kind::kObject && shared && shape.fields.size() <= kMaxFields ? shape
                                                                                    : StateShape();
}

absl::StatusOr<StateShape::Fitted> StateShape::Fit(const v1::Content& state) const {
  const absl::StatusOr<Json> json = kind == Kind::kAny ? Invalid("any will do") : AsJson(state);
  // What is wrong with a missing or malformed state is said where it is read.
  if (!json.ok() || state.kind_case() == v1::Content::KIND_NOT_SET) return Fitted{state};
  if (kind == Kind::kText) {
    if (json->is_string()) return Fitted{state};
    return Invalid("it was fitted on states that are texts, and this is a JSON ", json->type_name(),
                   "; send the text alone");
  }
  const std::string fitted_on = absl::StrCat(
      "it was fitted on objects with the fields ",
      absl::StrJoin(fields, ", ",
                    [](std::string* out, const Field& field) { *out += Quoted(field.name); }));
  if (!json->is_object()) return Invalid(fitted_on, ", and this state is no object");
  Json kept = Json::object();
  for (const Field& field : fields) {
    if (json->contains(field.name)) {
      AppendMember(kept, field.name, Member(*json, field.name));
    } else if (field.required) {
      return Invalid(fitted_on, ", and this state lacks ", Quoted(field.name));
    }
  }
  Fitted fitted{.lost_fields = kept.size() < json->size()};
  fitted.state.set_json(kept.dump());
  return fitted;
}

}  // namespace canvass
