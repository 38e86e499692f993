#include "worker/grammar/shapes.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "common/base/status.h"
#include "worker/grammar/scalars.h"

namespace canvass {
namespace {

constexpr size_t kMaxSteps = 4'000'000;
constexpr int kMaxExclusionDepth = 3;

void AddIfPresent(const Json& schema, SchemaParts& parts) {
  if (!schema.is_null()) parts.push_back(&schema);
}

// Before draft 2020-12, "items" could be the tuple, with "additionalItems" for the rest.
const Json& TupleOf(const Json& schema) {
  return Member(schema, Member(schema, "items").is_array() ? "items" : "prefixItems");
}

// The order of an object's members does not count, nor does 1 differ from 1.0.
bool SameValue(const Json* first, const Json* second) {
  return first->is_structured() ? nlohmann::json(*first) == nlohmann::json(*second)
                                : *first == *second;
}

bool Allows(const ValueShape& shape, const Json* value) {
  const auto same = [&](const Json* other) { return SameValue(value, other); };
  return (shape.types & TypeOf(*value)) != 0 &&
         (!shape.values || std::ranges::any_of(*shape.values, same));
}

void LimitValues(std::vector<const Json*> values, ValueShape& shape) {
  std::erase_if(values, [&](const Json* value) { return !Allows(shape, value); });
  shape.types = 0;
  for (const Json* value : values) shape.types |= TypeOf(*value);
  if ((shape.types & kFractionType) != 0) shape.types |= kIntegerType;
  shape.values = std::move(values);
}

bool MayHave(const ValueShape& shape, const std::string& name) {
  return !shape.forbidden.contains(name) &&
         (shape.open || !shape.patterns.empty() || std::ranges::count(shape.names, name) > 0);
}

bool AnyPartHas(const ValueShape& shape, const char* keyword) {
  return std::ranges::any_of(shape.parts,
                             [&](const Json* part) { return part->contains(keyword); });
}

void GatherNames(ValueShape& shape) {
  std::set<std::string> seen;
  for (const Json* part : shape.parts) {
    for (const auto& property : Member(*part, "properties").items()) {
      if (seen.insert(property.key()).second) shape.names.push_back(property.key());
    }
    for (const auto& pattern : Member(*part, "patternProperties").items())
      shape.patterns[pattern.key()];
  }
  // An object that names no property is a map, and so asks for any.
  shape.open =
      AnyPartHas(shape, "additionalProperties") || (seen.empty() && shape.patterns.empty());
  for (const Json* part : shape.parts) {
    for (const Json& name : Member(*part, "required")) {
      if (seen.insert(name).second) shape.names.push_back(name);
    }
    for (auto& [pattern, parts] : shape.patterns) {
      const Json& own = Member(Member(*part, "patternProperties"), pattern);
      AddIfPresent(own.is_null() ? Member(*part, "additionalProperties") : own, parts);
    }
  }
}

// The pattern of a constraint on a string, or one for its lengths.
std::string PatternOf(const Json& constraint) {
  const std::string longest =
      constraint.contains("maxLength") ? constraint["maxLength"].dump() : "";
  return constraint.value(
      "pattern", absl::StrCat(R"(^[\s\S]{)", constraint.value("minLength", 0), ",", longest, "}$"));
}

}  // namespace

SchemaParts ValueShape::Property(const std::string& name) const {
  SchemaParts found;
  for (const Json* part : parts) {
    const size_t before = found.size();
    AddIfPresent(Member(Member(*part, "properties"), name), found);
    for (const auto& pattern : Member(*part, "patternProperties").items()) {
      if (PatternMatches(pattern.key(), name)) found.push_back(&pattern.value());
    }
    if (found.size() == before) AddIfPresent(Member(*part, "additionalProperties"), found);
  }
  return found;
}

SchemaParts ValueShape::OtherProperties() const {
  SchemaParts found;
  for (const Json* part : parts) AddIfPresent(Member(*part, "additionalProperties"), found);
  return found;
}

size_t ValueShape::TupleSize() const {
  size_t size = 0;
  for (const Json* part : parts) size = std::max(size, TupleOf(*part).size());
  return size;
}

SchemaParts ValueShape::Item(size_t index) const {
  SchemaParts found;
  for (const Json* part : parts) {
    const Json& tuple = TupleOf(*part);
    const Json& rest =
        Member(*part, Member(*part, "items").is_array() ? "additionalItems" : "items");
    AddIfPresent(index < tuple.size() ? tuple[index] : rest, found);
  }
  return found;
}

absl::Status ShapeFinder::Spend(size_t steps, const Json& schema) {
  steps_ += steps;
  if (steps_ <= kMaxSteps) return absl::OkStatus();
  return Invalid("it is too large once its parts are combined, which stopped at ",
                 document_.PlaceOf(schema), "; use fewer of \"allOf\", \"anyOf\" and \"oneOf\"");
}

absl::StatusOr<ShapeFinder::Alternatives> ShapeFinder::Expand(const SchemaParts& parts) {
  Alternatives alternatives(1);
  for (const Json* part : parts) CANVASS_RETURN_IF_ERROR(Apply(*part, alternatives));
  return alternatives;
}

absl::Status ShapeFinder::Apply(const Json& schema, Alternatives& alternatives) {
  const Json& negated = Member(schema, "not");  // Zod writes "never" as {"not": {}}.
  if (schema == false || negated == true || negated == Json::object()) alternatives.clear();
  if (schema.is_boolean() || alternatives.empty()) return absl::OkStatus();
  const auto refuse = [&](const auto&... why) {
    return Invalid(document_.PlaceOf(schema), why...);
  };
  if (!schema.is_object()) return refuse(" must be a schema: an object, true or false");
  if (!in_progress_.insert(&schema).second)
    return refuse(" refers to itself with no object or array between; remove that \"$ref\"");
  const absl::Cleanup done = [&] { in_progress_.erase(&schema); };
  if (in_progress_.size() > kMaxDepth)
    return refuse(" is under more than ", kMaxDepth, " references and combinations; nest fewer");
  CANVASS_RETURN_IF_ERROR(Spend(8 * (1 + schema.size()), schema));
  CANVASS_RETURN_IF_ERROR(CheckKeywords(document_, schema));

  // Properties are written in the order in which they appear, so the order of keywords counts.
  for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>())
    CANVASS_RETURN_IF_ERROR(ApplyKeyword(schema, keyword, value, alternatives));
  const bool left = HasOwnConstraints(schema) && !schema.contains("properties");
  return left ? ApplyKeyword(schema, "properties", Json(), alternatives) : absl::OkStatus();
}

absl::Status ShapeFinder::ApplyKeyword(const Json& schema, const std::string& keyword,
                                       const Json& value, Alternatives& alternatives) {
  if (keyword == "anyOf" || keyword == "oneOf")
    return Branch(value, keyword == "oneOf", alternatives);
  if (keyword == "$ref") {
    CANVASS_ASSIGN_OR_RETURN(const Json* target, document_.Target(schema));
    return Apply(*target, alternatives);
  }
  if (keyword == "allOf") {
    for (const Json& part : value) CANVASS_RETURN_IF_ERROR(Apply(part, alternatives));
  }
  if (keyword != "properties") return absl::OkStatus();
  for (Alternative& alternative : alternatives) {
    CANVASS_RETURN_IF_ERROR(Spend(1 + alternative.parts.size(), schema));
    if (std::ranges::count(alternative.parts, &schema) == 0) alternative.parts.push_back(&schema);
  }
  return absl::OkStatus();
}

absl::Status ShapeFinder::Branch(const Json& options, bool exclusive, Alternatives& alternatives) {
  Alternatives all;
  for (const Json& option : options) {
    Alternatives these = alternatives;
    for (Alternative& alternative : these) {
      CANVASS_RETURN_IF_ERROR(
          Spend(8 + alternative.parts.size() + alternative.choices.size(), options));
      if (exclusive) alternative.choices.push_back({&options, &option});
    }
    CANVASS_RETURN_IF_ERROR(Apply(option, these));
    std::ranges::move(these, std::back_inserter(all));
    if (all.size() > kMaxAlternatives) {
      return Invalid(document_.PlaceOf(options),
                     " is too large: with the other parts it makes over ", kMaxAlternatives,
                     " alternatives for one value; give it fewer");
    }
  }
  alternatives = std::move(all);
  return absl::OkStatus();
}

absl::StatusOr<ValueShape> ShapeFinder::Merge(const SchemaParts& parts) {
  ValueShape shape{.parts = parts};
  for (const Json* part : parts) shape.types &= StatedTypes(*part);
  for (const Json* part : parts) {
    const Json& listed = Member(*part, "enum");
    const size_t known = shape.values ? shape.values->size() : 1;
    CANVASS_RETURN_IF_ERROR(Spend(8 + (1 + listed.size()) * known +
                                      8 * Member(*part, "properties").size() +
                                      8 * Member(*part, "required").size(),
                                  *part));
    std::vector<const Json*> values;
    for (const Json& value : listed) values.push_back(&value);
    if (!listed.is_null()) LimitValues(std::move(values), shape);
    if (part->contains("const")) LimitValues({&Member(*part, "const")}, shape);
    for (const Json& name : Member(*part, "required")) shape.required.insert(name);
  }
  return shape;
}

absl::StatusOr<const std::vector<ValueShape>*> ShapeFinder::Valid(const SchemaParts& parts) {
  if (const auto known = valid_.find(parts); known != valid_.end()) return &known->second;
  CANVASS_ASSIGN_OR_RETURN(const Alternatives alternatives, Expand(parts));
  std::vector<ValueShape> shapes;
  for (const Alternative& alternative : alternatives) {
    CANVASS_ASSIGN_OR_RETURN(ValueShape shape, Merge(alternative.parts));
    if (shape.types != 0) shapes.push_back(std::move(shape));
  }
  return &(valid_[parts] = std::move(shapes));
}

absl::Status ShapeFinder::Narrow(ValueShape& shape) {
  // Whoever gives properties and no type means an object, although any string would fit too.
  if (shape.types == kAllTypes && (AnyPartHas(shape, "properties") || !shape.required.empty()))
    shape.types = kObjectType;
  if (shape.types == kAllTypes && (AnyPartHas(shape, "items") || shape.TupleSize() > 0))
    shape.types = kArrayType;
  for (const Json* part : shape.parts)
    CANVASS_RETURN_IF_ERROR(CheckEnforceable(document_, *part, shape.types));
  if ((shape.types & kObjectType) == 0) return absl::OkStatus();
  GatherNames(shape);
  shape.open = shape.open || shape.values.has_value();
  for (const Json* part : shape.parts) {
    if (part->contains("propertyNames"))
      CANVASS_RETURN_IF_ERROR(LimitNames(Member(*part, "propertyNames"), shape));
  }
  return absl::OkStatus();
}

absl::Status ShapeFinder::LimitNames(const Json& property_names, ValueShape& shape) {
  absl::Status refusal =
      Invalid(document_.PlaceOf(property_names),
              " can be enforced only if it has one \"enum\", \"pattern\" or range of lengths, and "
              "the object has no \"patternProperties\"; simplify it");
  CANVASS_ASSIGN_OR_RETURN(const std::vector<ValueShape>* keys, Valid({&property_names}));
  if (keys->size() != 1) return refusal;
  const ValueShape& key = keys->front();
  std::vector<std::string> patterns;
  for (const Json* part : key.parts) {
    CANVASS_RETURN_IF_ERROR(CheckEnforceable(document_, *part, kStringType));
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Json> constraints,
                             ScalarConstraints(document_, *part, kStringType));
    for (const Json& one : constraints) {
      if (one.contains("format")) return refusal;
      patterns.push_back(PatternOf(one));
    }
  }
  const size_t rules = patterns.size() + (key.values ? 1 : 0);
  if ((key.types & kStringType) == 0 || rules > 1 || (rules == 1 && !shape.patterns.empty()))
    return refusal;
  if (rules == 0) return absl::OkStatus();

  for (const std::string& name : shape.names) {
    const Json text = name;
    if (key.values ? !Allows(key, &text) : !PatternMatches(patterns[0], name))
      shape.forbidden.insert(name);
  }
  if (!std::exchange(shape.open, false)) return absl::OkStatus();
  if (!key.values) shape.patterns[patterns[0]] = shape.OtherProperties();
  for (const Json* name : key.values.value_or(SchemaParts())) {
    if (name->is_string() && !MayHave(shape, *name)) shape.names.push_back(*name);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ShapeFinder::ExcludesBy(const std::string& name, const ValueShape& shape,
                                             const ValueShape& rival, int depth) {
  if (!MayHave(shape, name)) return true;
  if (depth == kMaxExclusionDepth) return false;
  CANVASS_ASSIGN_OR_RETURN(const std::vector<ValueShape>* own, Valid(shape.Property(name)));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<ValueShape>* others, Valid(rival.Property(name)));
  for (const ValueShape& value : *own) {
    for (const ValueShape& other : *others) {
      CANVASS_ASSIGN_OR_RETURN(const bool apart, Excludes(value, other, depth + 1));
      if (!apart) return false;
    }
  }
  return true;
}

absl::StatusOr<bool> ShapeFinder::Excludes(const ValueShape& shape, const ValueShape& rival,
                                           int depth) {
  const auto count = [](const ValueShape& one) { return one.values ? one.values->size() : 1; };
  CANVASS_RETURN_IF_ERROR(Spend(count(shape) * count(rival), document_.root()));
  if (shape.values)
    return std::ranges::none_of(*shape.values, [&](const Json* one) { return Allows(rival, one); });
  const unsigned shared = shape.types & rival.types;
  if (shared != kObjectType) return shared == 0;
  // A property that either requires settles it, if no value for it fits both.
  for (const std::set<std::string>* names : {&rival.required, &shape.required}) {
    for (const std::string& name : *names) {
      CANVASS_ASSIGN_OR_RETURN(const bool apart, ExcludesBy(name, shape, rival, depth));
      if (apart) return true;
    }
  }
  return false;
}

absl::Status ShapeFinder::RuleOutOtherOptions(const Choice& choice, ValueShape& shape) {
  for (const Json& option : *choice.options) {
    if (&option == choice.chosen) continue;
    CANVASS_ASSIGN_OR_RETURN(const std::vector<ValueShape>* rivals, Valid({&option}));
    for (const ValueShape& rival : *rivals) {
      CANVASS_ASSIGN_OR_RETURN(const bool apart, Excludes(shape, rival, 0));
      if (apart) continue;
      // An object can also stay out of an option by leaving out what only that one requires.
      const size_t before = shape.forbidden.size();
      if ((shape.types & rival.types) == kObjectType) {
        std::ranges::set_difference(rival.required, shape.required,
                                    std::inserter(shape.forbidden, shape.forbidden.end()));
      }
      if (shape.forbidden.size() > before) continue;
      return Invalid("a value could fit both ", document_.PlaceOf(*choice.chosen), " and ",
                     document_.PlaceOf(option),
                     R"(, which "oneOf" forbids; use "anyOf", or tell them apart by a "const")");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ValueShape>> ShapeFinder::Writable(const SchemaParts& parts) {
  CANVASS_ASSIGN_OR_RETURN(const Alternatives alternatives, Expand(parts));
  std::vector<ValueShape> shapes;
  for (const Alternative& alternative : alternatives) {
    CANVASS_ASSIGN_OR_RETURN(ValueShape shape, Merge(alternative.parts));
    if (shape.types == 0) continue;
    CANVASS_RETURN_IF_ERROR(Narrow(shape));
    for (const Choice& choice : alternative.choices)
      CANVASS_RETURN_IF_ERROR(RuleOutOtherOptions(choice, shape));
    shapes.push_back(std::move(shape));
  }
  return shapes;
}

}  // namespace canvass
