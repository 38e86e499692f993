#include "scheduler/prompt/content.h"

#include "common/base/json.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// A longer key is not repeated before each item, and a longer array's items are not numbered, so
// that the text stays within a few times the size of the JSON.
constexpr size_t kMaxRepeatedKeyBytes = 32;
constexpr size_t kMaxNumberedItems = 100;

// With a space after each comma and colon, as JSON is mostly written in the text models learn from.
// `key` is the one that `value` stands under, if any.
void Write(const Json& value, std::string_view key, const Phrase& array_item, std::string& out) {
  if (!value.is_structured()) {
    out += value.dump();
    return;
  }
  out += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) out += ", ";
    if (value.is_object()) {
      out += JsonString(item.key()) + ": ";
    } else if (value.size() <= kMaxNumberedItems) {
      out += array_item.Fill({{"{key}", key.size() <= kMaxRepeatedKeyBytes ? key : ""},
                              {"{index}", absl::StrCat(item - value.begin())}});
    }
    Write(*item, value.is_object() ? item.key() : "", array_item, out);
  }
  out += value.is_object() ? '}' : ']';
}

}  // namespace

absl::StatusOr<std::string> JsonAsText(std::string_view json, const Phrase& array_item) {
  CANVASS_ASSIGN_OR_RETURN(const Json value, ParseJson(json, kMaxJsonDepth, kMaxRequestValues));
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_structured()) {
    return Invalid("must be a JSON string, object or array, not a ", value.type_name());
  }
  std::string text;
  Write(value, "", array_item, text);
  return text;
}

}  // namespace canvass
