#include "scheduler/prompt/content.h"

#include <charconv>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/text/unicode.h"

namespace canvass {
namespace {

// A longer key is not repeated before each item, and a longer array's items are not numbered, so
// that the text stays within a few times the size of the JSON.
constexpr size_t kMaxRepeatedKeyBytes = 32;
constexpr size_t kMaxNumberedItems = 100;
// No prompt is this long, and indenting deep JSON could otherwise make it much longer.
constexpr size_t kMaxContentBytes = 64 << 20;

// As Python's repr() writes it.
std::string PythonFloat(double number) {
  const bool fixed = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  std::array<char, 32> digits;
  const std::string text(
      digits.data(), std::to_chars(digits.begin(), digits.end(), number,
                                   fixed ? std::chars_format::fixed : std::chars_format::scientific)
                         .ptr);
  return fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

void AddIndices(Json& value, size_t from) {
  if (!value.is_structured()) return;
  int index = 0;
  for (Json& item : value) {
    AddIndices(item, from);
    if (!value.is_array() || value.size() < from) continue;
    Json indexed = {{"_index", index++}};
    if (!item.is_object()) item = {{"value", std::move(item)}};
    for (auto& [key, member] : item.get_ref<Json::object_t&>())
      (key == "_index" ? indexed[key] : AppendMember(indexed, key, {})) = std::move(member);
    item = std::move(indexed);
  }
}

struct ContentWriter {
  const JsonStyle& style;
  std::string out;

  void Scalar(const Json& value) {
    out += style.python_numbers && value.is_number_float() ? PythonFloat(value)
                                                           : value.dump(-1, ' ', style.ascii);
  }

  void NewLine(size_t depth) {
    if (style.indent > 0) out.append(1, '\n').append(depth * style.indent, ' ');
  }

  // `key` is the one that `value` stands under, if any.
  void Write(const Json& value, std::string_view key, size_t depth) {
    if (!value.is_structured()) return Scalar(value);
    out += value.is_object() ? '{' : '[';
    for (auto item = value.begin(); item != value.end() && out.size() <= kMaxContentBytes; ++item) {
      if (item != value.begin()) out += style.compact || style.indent > 0 ? "," : ", ";
      NewLine(depth + 1);
      if (value.is_object()) {
        Scalar(item.key());
        out += style.compact ? ":" : ": ";
      } else if (value.size() <= kMaxNumberedItems) {
        out += style.array_item.Fill({{"{key}", key.size() <= kMaxRepeatedKeyBytes ? key : ""},
                                      {"{index}", absl::StrCat(item - value.begin())}});
      }
      Write(*item, value.is_object() ? item.key() : "", depth + 1);
    }
    if (!value.empty()) NewLine(depth);
    out += value.is_object() ? '}' : ']';
  }

  void Outline(const Json& value, size_t depth) {
    if (value.is_string()) out += value.get_ref<const std::string&>();
    if (value.is_boolean()) out += value == true ? "True" : "False";
    if (value.is_number()) Scalar(value);
    if (!value.is_structured()) return;
    for (auto item = value.begin(); item != value.end() && out.size() <= kMaxContentBytes; ++item) {
      out.append(item == value.begin() ? 0 : 1, '\n').append(2 * depth, ' ');
      out += value.is_array() ? "- " : item.key() + (item->is_structured() ? ":\n" : ": ");
      const size_t start = out.size();
      Outline(*item, depth + 1);
      const std::string_view own = std::string_view(out).substr(start);
      if (value.is_array()) out.erase(start, own.size() - StripLeadingSpace(own).size());
    }
  }
};

}  // namespace

absl::StatusOr<std::string> JsonAsText(std::string_view json, const JsonStyle& style) {
  CANVASS_ASSIGN_OR_RETURN(Json value, ParseJson(json, kMaxJsonDepth, kMaxRequestValues));
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_structured()) {
    return Invalid("must be a JSON string, object or array, not a ", value.type_name());
  }
  if (style.index_from > 0) AddIndices(value, style.index_from);
  ContentWriter writer{style};
  style.outline ? writer.Outline(value, 0) : writer.Write(value, "", 0);
  if (writer.out.size() <= kMaxContentBytes) return std::move(writer.out);
  return Invalid("as text it would take over ", kMaxContentBytes, " bytes");
}

}  // namespace canvass
