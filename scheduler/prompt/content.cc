#include "scheduler/prompt/content.h"

#include "common/json.h"
#include "common/quote.h"
#include "common/status.h"

namespace canvass {
namespace {

// With a space after each comma and colon, as JSON is mostly written in the text models learn from.
void Write(const Json& value, std::string& out) {
  if (!value.is_structured()) {
    out += value.dump();
    return;
  }
  out += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) out += ", ";
    if (value.is_object()) out += JsonString(item.key()) + ": ";
    Write(*item, out);
  }
  out += value.is_object() ? '}' : ']';
}

}  // namespace

absl::StatusOr<std::string> JsonAsText(std::string_view json) {
  CANVASS_ASSIGN_OR_RETURN(const Json value, ParseJson(json, kMaxJsonDepth, kMaxRequestValues));
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_structured()) {
    return Invalid("must be a JSON string, object or array, not a ", value.type_name());
  }
  std::string text;
  Write(value, text);
  return text;
}

}  // namespace canvass
