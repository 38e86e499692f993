#include "worker/grammar/schema.h"

#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/json.h"
#include "common/quote.h"
#include "common/status.h"

namespace canvass {
namespace {

enum class Keyword { kAnnotation, kValue, kSchema, kSchemaList, kSchemaMap };

const std::map<std::string_view, Keyword>& Keywords() {
  static const auto kKeywords = [] {
    std::map<std::string_view, Keyword> keywords;
    const auto add = [&](Keyword kind, std::string_view names) {
      for (const std::string_view name : absl::StrSplit(names, ' ')) keywords[name] = kind;
    };
    add(Keyword::kAnnotation,
        "$schema $id $comment title description default examples deprecated readOnly writeOnly");
    add(Keyword::kValue,
        "type const enum $ref required minProperties maxProperties minItems maxItems minLength "
        "maxLength pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf");
    add(Keyword::kSchema, "items additionalProperties");
    add(Keyword::kSchemaList, "anyOf oneOf allOf prefixItems");
    add(Keyword::kSchemaMap, "properties patternProperties $defs definitions");
    return keywords;
  }();
  return kKeywords;
}

absl::Status CheckKeywords(Json& schema, const std::string& place);

absl::Status CheckSubschemas(Keyword kind, Json& value, const std::string& place) {
  if (kind == Keyword::kSchema) return CheckKeywords(value, place);
  if (kind == Keyword::kValue) return absl::OkStatus();
  if (kind == Keyword::kSchemaList ? !value.is_array() : !value.is_object())
    return Invalid(place, " must be ", kind == Keyword::kSchemaList ? "an array" : "an object");
  for (const auto& item : value.items())
    CANVASS_RETURN_IF_ERROR(
        CheckKeywords(item.value(), absl::StrCat(place, "/", item.key().substr(0, 100))));
  return absl::OkStatus();
}

// Also removes the annotations.
absl::Status CheckKeywords(Json& schema, const std::string& place) {
  if (schema.is_boolean()) return absl::OkStatus();
  if (!schema.is_object()) return Invalid(place, " must be a schema: an object, true or false");
  Json kept = Json::object();
  for (auto& [key, value] : schema.get_ref<Json::object_t&>()) {
    const auto keyword = Keywords().find(key);
    if (key.starts_with("x-")) continue;
    // A nested $id would change what the references under it mean.
    if (keyword == Keywords().end() || (key == "$id" && place != "#"))
      return Invalid("the keyword ", Quoted(key), " at ", place, " is not supported");
    if (keyword->second == Keyword::kAnnotation) continue;
    // The engine lets undeclared names repeat, and would count each time.
    if (key == "minProperties" && value.is_number() && value > 1)
      return Invalid("the keyword \"minProperties\" at ", place, " is supported only up to 1");
    CANVASS_RETURN_IF_ERROR(CheckSubschemas(keyword->second, value, absl::StrCat(place, "/", key)));
    AppendMember(kept, key, std::move(value));
  }
  schema = std::move(kept);
  return absl::OkStatus();
}

// Finds references that no finite value gets out of.
class References {
 public:
  explicit References(const Json& root) : root_(root) {}

  absl::Status Check() {
    CANVASS_RETURN_IF_ERROR(Collect(root_));
    CANVASS_RETURN_IF_ERROR(
        Settle(&References::Shallow, " refers to itself with no object or array between"));
    return Settle(&References::Finite, " recurses without end: no finite value fits it");
  }

 private:
  static constexpr size_t kMaxTargets = 512;

  absl::Status Resolve(const Json& reference) {
    if (!reference.is_string() || !reference.get<std::string_view>().starts_with('#'))
      return Invalid("$ref must point into this schema, as \"#/$defs/name\" does");
    const auto name = reference.get<std::string>();
    if (targets_.contains(name)) return absl::OkStatus();
    if (targets_.size() == kMaxTargets)
      return Invalid("it refers to over ", kMaxTargets, " definitions");
    try {
      targets_[name] = &root_.at(Json::json_pointer(name.substr(1)));
    } catch (const Json::exception&) {
      return Invalid("$ref ", Quoted(name), " points at nothing");
    }
    Json copy = *targets_[name];  // It may lie where no schema was expected.
    CANVASS_RETURN_IF_ERROR(CheckKeywords(copy, name));
    return Collect(*targets_[name]);
  }

  absl::Status Collect(const Json& schema) {
    if (!schema.is_object()) return absl::OkStatus();
    for (const auto& [key, value] : schema.get_ref<const Json::object_t&>()) {
      const auto keyword = Keywords().find(key);
      const bool unused = keyword == Keywords().end() || key == "$defs" || key == "definitions";
      const Keyword kind = unused ? Keyword::kValue : keyword->second;
      if (key == "$ref") CANVASS_RETURN_IF_ERROR(Resolve(value));
      if (kind == Keyword::kSchema) CANVASS_RETURN_IF_ERROR(Collect(value));
      if (kind != Keyword::kSchemaList && kind != Keyword::kSchemaMap) continue;
      for (const Json& item : value) CANVASS_RETURN_IF_ERROR(Collect(item));
    }
    return absl::OkStatus();
  }

  // Every target must pass `test`, given only those that have passed already.
  absl::Status Settle(bool (References::*test)(const Json&) const, std::string_view complaint) {
    passed_.clear();
    for (size_t before = SIZE_MAX; std::exchange(before, passed_.size()) != passed_.size();) {
      for (const auto& [name, target] : targets_) {
        if (!passed_.contains(name) && (this->*test)(*target)) passed_.insert(name);
      }
    }
    for (const auto& [name, target] : targets_) {
      if (!passed_.contains(name)) return Invalid("$ref ", Quoted(name), complaint);
    }
    return absl::OkStatus();
  }

  bool ReferencePassed(const Json& schema) const {
    const Json& reference = Member(schema, "$ref");
    return reference.is_null() || passed_.contains(reference.get<std::string>());
  }

  bool Shallow(const Json& schema) const {
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& option : Member(schema, key)) {
        if (!Shallow(option)) return false;
      }
    }
    return ReferencePassed(schema);
  }

  bool FiniteAs(const Json& type, const Json& schema) const {
    const auto finite_property = [&](const Json& name) {
      const Json& own = Member(Member(schema, "properties"),
                               name.is_string() ? name.get<std::string_view>() : "");
      return Finite(own.is_null() ? Member(schema, "additionalProperties") : own);
    };
    if (type == "object") {
      const Json& required = Member(schema, "required");
      const std::set<Json> names(required.begin(), required.end());
      return std::ranges::all_of(names, finite_property);
    }
    const Json& least = Member(schema, "minItems");
    if (type != "array" || !least.is_number()) return true;
    const Json& prefix = Member(schema, "prefixItems");
    for (size_t i = 0; i < prefix.size() && least > i; ++i) {
      if (!Finite(prefix[i])) return false;
    }
    return least <= prefix.size() || Finite(Member(schema, "items"));
  }

  bool Finite(const Json& schema) const {
    const auto finite = [&](const Json& other) { return Finite(other); };
    for (const char* key : {"anyOf", "oneOf"}) {
      const Json& options = Member(schema, key);
      if (!options.empty() && std::none_of(options.begin(), options.end(), finite)) return false;
    }
    const Json& all = Member(schema, "allOf");
    const Json& type = Member(schema, "type");  // A lone name is a list of one.
    const std::set<Json> types(type.begin(), type.end());
    return ReferencePassed(schema) && std::all_of(all.begin(), all.end(), finite) &&
           (types.empty() ||
            std::ranges::any_of(types, [&](const Json& one) { return FiniteAs(one, schema); }));
  }

  const Json& root_;
  std::map<std::string, const Json*> targets_;
  std::set<std::string> passed_;
};

}  // namespace

absl::StatusOr<std::string> PrepareSchema(std::string_view text) {
  if (text.size() > kMaxSchemaBytes)
    return Invalid("it has ", text.size(), " bytes, and the limit is ", kMaxSchemaBytes);
  CANVASS_ASSIGN_OR_RETURN(Json schema, ParseJson(text));
  if (schema == false) return Invalid("it is unsatisfiable: no value fits false");
  if (schema == true) schema = Json::object();
  CANVASS_RETURN_IF_ERROR(CheckKeywords(schema, "#"));
  CANVASS_RETURN_IF_ERROR(References(schema).Check());
  // One way to space a text leaves more of it forced, and no white space to get lost in.
  schema["x-guidance"] = {
      {"item_separator", ", "}, {"key_separator", ": "}, {"whitespace_flexible", false}};
  return schema.dump();
}

}  // namespace canvass
