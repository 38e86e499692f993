#include "worker/grammar/keywords.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

constexpr std::array<std::pair<const char*, unsigned>, 7> kTypeNames = {{{"null", kNullType},
                                                                         {"boolean", kBooleanType},
                                                                         {"number", kNumberTypes},
                                                                         {"integer", kIntegerType},
                                                                         {"string", kStringType},
                                                                         {"array", kArrayType},
                                                                         {"object", kObjectType}}};

unsigned TypeNamed(const Json& name) {
  for (const auto& [known, types] : kTypeNames) {
    if (name == known) return types;
  }
  return 0;
}

struct Keyword {
  std::string_view name;
  const char* expected;
  bool (*fits)(const Json&);
};

bool IsSchema(const Json& value) { return value.is_object() || value.is_boolean(); }

// "max_length" and "maxlength" give the same as "maxLength". But "_format" is switched off on
// purpose.
std::string Loosely(std::string_view name) {
  if (name.starts_with('_')) return std::string(name);
  return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", ""}, {"-", ""}}));
}

// Those that can constrain a value, by their loose spelling.
const std::map<std::string, Keyword>& Keywords() {
  static const auto kKeywords = [] {
    std::map<std::string, Keyword> keywords;
    const auto add = [&](std::string_view names, const char* expected, bool (*fits)(const Json&)) {
      for (const std::string_view name : absl::StrSplit(names, ' '))
        keywords.emplace(Loosely(name), Keyword{name, expected, fits});
    };
    add("type", "null, boolean, integer, number, string, array or object, or a list of them",
        [](const Json& value) {
          return (value.is_string() || value.is_array()) &&
                 std::all_of(value.begin(), value.end(), TypeNamed);
        });
    add("required", "an array of names, in the schema of the object", [](const Json& value) {
      return value.is_array() &&
             std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string));
    });
    add("minProperties maxProperties minItems maxItems minLength maxLength",
        "a whole number from 0 up", [](const Json& value) {
          return value.is_number() && value >= 0 && std::floor(value.get<double>()) == value;
        });
    add("minimum maximum", "a number", [](const Json& value) { return value.is_number(); });
    add("exclusiveMinimum exclusiveMaximum", "a number",
        [](const Json& value) { return value.is_number() || value.is_boolean(); });
    add("multipleOf", "a positive number",
        [](const Json& value) { return value.is_number() && value > 0; });
    add("$ref pattern format", "a string", [](const Json& value) { return value.is_string(); });
    add("enum allOf anyOf oneOf prefixItems", "an array",
        [](const Json& value) { return value.is_array(); });
    add("properties patternProperties", "an object",
        [](const Json& value) { return value.is_object(); });
    add("additionalProperties additionalItems propertyNames", "a schema", IsSchema);
    add("items", "a schema", [](const Json& value) { return IsSchema(value) || value.is_array(); });
    add("const", "any value", [](const Json& /*value*/) { return true; });
    return keywords;
  }();
  return kKeywords;
}

struct Unenforceable {
  const char* name;
  unsigned types;  // Those that it constrains.
  const char* advice;
};

constexpr const char* kListCases = "list the allowed cases under \"anyOf\"";
constexpr const char* kCheckAfterwards = "remove it, and check the reply yourself";
constexpr auto kUnenforceable = std::to_array<Unenforceable>({
    {"not", kAllTypes, kListCases},
    {"if", kAllTypes, kListCases},
    {"dependencies", kObjectType, kListCases},
    {"dependentRequired", kObjectType, kListCases},
    {"dependentSchemas", kObjectType, kListCases},
    {"unevaluatedProperties", kObjectType, "use \"additionalProperties\""},
    {"unevaluatedItems", kArrayType, "use \"items\""},
    {"uniqueItems", kArrayType, kCheckAfterwards},
    {"contains", kArrayType, kCheckAfterwards},
    {"$dynamicRef", kAllTypes, "use \"$ref\""},
    {"$recursiveRef", kAllTypes, "use \"$ref\""},
    {"extends", kAllTypes, "use \"allOf\""},
    {"disallow", kAllTypes, kListCases},
    {"divisibleBy", kNumberTypes, "use \"multipleOf\""},
});

// Whether one of those keywords is present with a value that rules something out.
bool Bites(const Json& schema, std::string_view name) {
  const Json& value = Member(schema, name);
  if (value.is_null()) return false;
  if (name == "if") return schema.contains("then") || schema.contains("else");
  if (name == "uniqueItems")
    return value == true && !(Member(schema, "maxItems").is_number() && schema["maxItems"] <= 1);
  if (name == "not") return value != false;
  return name == "contains" || (value != true && !value.empty());
}

}  // namespace

unsigned TypeOf(const Json& value) {
  if (!value.is_number()) return TypeNamed(value.type_name());
  return std::floor(value.get<double>()) == value.get<double>() ? kIntegerType : kFractionType;
}

unsigned StatedTypes(const Json& schema) {
  const Json& names = Member(schema, "type");  // A lone name is a list of one.
  if (names.is_null()) return kAllTypes;
  unsigned types = Member(schema, "nullable") == true ? kNullType : 0U;
  for (const Json& name : names) types |= TypeNamed(name);
  return types;
}

Json TypeNames(unsigned types) {
  Json names = Json::array();
  for (const auto& [name, named] : kTypeNames) {
    if ((types & named) != named) continue;
    names.push_back(name);
    types &= ~named;
  }
  return names;
}

absl::Status CheckKeywords(const SchemaDocument& document, const Json& schema) {
  for (const auto& [name, value] : schema.get_ref<const Json::object_t&>()) {
    const auto found = Keywords().find(Loosely(name));
    if (found == Keywords().end()) continue;
    const Keyword& keyword = found->second;
    if (name == keyword.name && !keyword.fits(value))
      return Invalid(document.PlaceOf(value), " must be ", keyword.expected);
    if (name != keyword.name && keyword.fits(value) && !schema.contains(keyword.name)) {
      return Invalid("the keyword ", Quoted(name), " at ", document.PlaceOf(schema),
                     " would have no effect; spell it ", Quoted(keyword.name), " or remove it");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckEnforceable(const SchemaDocument& document, const Json& schema, unsigned types) {
  for (const auto& [name, constrained, advice] : kUnenforceable) {
    if ((types & constrained) != 0 && Bites(schema, name)) {
      return Invalid("the keyword \"", name, "\" at ", document.PlaceOf(schema),
                     " cannot be enforced; ", advice);
    }
  }
  return absl::OkStatus();
}

bool HasOwnConstraints(const Json& schema) {
  const auto constrains = [](const auto& member) {
    const std::string& name = member.first;
    return name != "$ref" && name != "allOf" && name != "anyOf" && name != "oneOf" &&
           Keywords().contains(Loosely(name));
  };
  return std::ranges::any_of(schema.get_ref<const Json::object_t&>(), constrains) ||
         std::ranges::any_of(kUnenforceable,
                             [&](const Unenforceable& one) { return Bites(schema, one.name); });
}

}  // namespace canvass
