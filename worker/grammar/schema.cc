#include "worker/grammar/schema.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <ranges>

#include "absl/strings/match.h"
#include "common/base/status.h"
#include "worker/grammar/scalars.h"
#include "worker/grammar/shapes.h"

namespace canvass {
namespace {

constexpr size_t kMaxDefinitions = 8192;
constexpr double kMaxRequiredItems = 65536;

// A value inside an array or object.
struct Nested {
  std::string_view keyword;
  std::string key;  // For "properties" and "patternProperties".
  size_t definition;
  bool required = false;
};

// One alternative of a definition.
struct Variant {
  const Json* source;  // The schema to name in errors.
  Json keywords;
  std::vector<Nested> nested;
};

// The schema for one value. Every nested value refers to another, so recursion needs no more.
struct Definition {
  SchemaParts parts;
  const Json* source;  // The schema to name in errors.
  std::vector<Variant> variants;
  bool satisfiable = false;
};

// The least or greatest that a keyword has among the parts.
double Tightest(const ValueShape& shape, const char* keyword) {
  const bool lower = absl::StartsWith(keyword, "min");
  double tightest = lower ? 0 : HUGE_VAL;
  for (const Json* part : shape.parts) {
    const Json& bound = Member(*part, keyword);
    if (bound.is_number() && (bound > tightest) == lower) tightest = bound.get<double>();
  }
  return tightest;
}

const Json* SourceOf(const ValueShape& shape, const Definition& definition) {
  return shape.parts.empty() ? definition.source : shape.parts.back();
}

class SchemaWriter {
 public:
  SchemaWriter(const Json& root, int64_t max_items)
      : document_(root), finder_(document_), max_items_(static_cast<double>(max_items)) {}

  absl::StatusOr<PreparedSchema> Write() {
    DefinitionOf({&document_.root()});
    // Defining one may add others.
    for (size_t i = 0; i < definitions_.size(); ++i)
      CANVASS_RETURN_IF_ERROR(Define(definitions_[i]));
    FindSatisfiable();
    if (!definitions_[0].satisfiable) return WhyUnsatisfiable();

    PreparedSchema prepared;
    Json all = Json::object();
    std::set<std::string> seen;
    for (size_t i = 0; i < definitions_.size(); ++i) {
      if (!definitions_[i].satisfiable) continue;
      Json options = Json::array();
      for (const Variant& variant : definitions_[i].variants) {
        if (Obstacle(variant) != nullptr) continue;
        options.push_back(ToJson(variant, Reference));
        std::string alone =
            ToJson(variant, [](size_t /*definition*/) { return Json(true); }).dump();
        const bool has_pattern = absl::StrContains(alone, "\"pattern");
        if (seen.insert(alone).second)
          prepared.pieces.push_back(
              {document_.PlaceOf(*variant.source), std::move(alone), has_pattern});
      }
      AppendMember(all, absl::StrCat(i), {{"anyOf", std::move(options)}});
    }
    Json whole = Reference(0);
    whole["$defs"] = std::move(all);
    // One way to space a text leaves more of it forced, and no white space to get lost in.
    whole["x-guidance"] = {
        {"item_separator", ", "}, {"key_separator", ": "}, {"whitespace_flexible", false}};
    prepared.text = whole.dump();
    return prepared;
  }

 private:
  static Json Reference(size_t definition) {
    return {{"$ref", absl::StrCat("#/$defs/", definition)}};
  }

  std::string Place(const Definition& definition) const {
    return document_.PlaceOf(*definition.source);
  }

  size_t DefinitionOf(SchemaParts parts) {
    // Mere references to one schema share its definition.
    for (const Json*& part : parts) {
      const bool mere = Member(*part, "$ref").is_string() && part->size() == 1;
      if (mere) part = document_.Target(*part).value_or(part);
    }
    const auto [found, fresh] = numbers_.try_emplace(parts, definitions_.size());
    if (fresh) definitions_.push_back({parts, parts.empty() ? &document_.root() : parts.back()});
    return found->second;
  }

  absl::Status Define(Definition& definition) {
    CANVASS_ASSIGN_OR_RETURN(const std::vector<ValueShape> shapes,
                             finder_.Writable(definition.parts));
    for (const ValueShape& shape : shapes) {
      CANVASS_RETURN_IF_ERROR(AddScalars(shape, definition));
      CANVASS_RETURN_IF_ERROR(AddArray(shape, definition));
      CANVASS_RETURN_IF_ERROR(AddObject(shape, definition));
      if (definitions_.size() > kMaxDefinitions) {
        return Invalid("it is too large: by ", Place(definition), " it has over ", kMaxDefinitions,
                       " subschemas; leave out what you do not need");
      }
    }
    return absl::OkStatus();
  }

  // The keywords for the shape's values of these types.
  absl::StatusOr<Json> Typed(const ValueShape& shape, unsigned types) const {
    Json keywords = {{"type", TypeNames(types)}};
    if (!shape.values) return keywords;
    Json& values = keywords["enum"] = Json::array();
    for (const Json* value : *shape.values) {
      if (!IsExactConstant(*value)) {
        return Invalid(document_.PlaceOf(*value),
                       " holds a number beyond 2^53, which would be rounded; make it a string");
      }
      if ((TypeOf(*value) & types) != 0) values.push_back(*value);
    }
    return keywords;
  }

  absl::Status AddScalars(const ValueShape& shape, Definition& definition) const {
    const unsigned types = shape.types & ~(kArrayType | kObjectType);
    if (types == 0) return absl::OkStatus();
    CANVASS_ASSIGN_OR_RETURN(Json keywords, Typed(shape, types));
    for (const Json* part : shape.parts) {
      CANVASS_ASSIGN_OR_RETURN(std::vector<Json> constraints,
                               ScalarConstraints(document_, *part, types));
      for (Json& constraint : constraints) {
        constraint["type"] = TypeNames(types);
        keywords["allOf"].push_back(std::move(constraint));
      }
    }
    definition.variants.push_back({SourceOf(shape, definition), std::move(keywords)});
    return absl::OkStatus();
  }

  absl::Status AddArray(const ValueShape& shape, Definition& definition) {
    const double least = Tightest(shape, "minItems");
    const double most = Tightest(shape, "maxItems");
    if ((shape.types & kArrayType) == 0 || least > most) return absl::OkStatus();
    if (least > kMaxRequiredItems)
      return Invalid("\"minItems\" at ", Place(definition), " must be at most ", kMaxRequiredItems);
    Variant array{SourceOf(shape, definition)};
    CANVASS_ASSIGN_OR_RETURN(array.keywords, Typed(shape, kArrayType));
    array.keywords["minItems"] = static_cast<int>(least);
    if (most < max_items_) array.keywords["maxItems"] = static_cast<int64_t>(most);
    const size_t tuple = shape.TupleSize();
    for (size_t i = 0; i <= tuple; ++i) {
      array.nested.push_back({i < tuple ? "prefixItems" : "items", "", DefinitionOf(shape.Item(i)),
                              static_cast<double>(i) < least});
    }
    definition.variants.push_back(std::move(array));
    return absl::OkStatus();
  }

  absl::Status AddObject(const ValueShape& shape, Definition& definition) {
    if ((shape.types & kObjectType) == 0) return absl::OkStatus();
    Variant object{SourceOf(shape, definition)};
    CANVASS_ASSIGN_OR_RETURN(object.keywords, Typed(shape, kObjectType));
    object.keywords["required"] = shape.required;
    for (const std::string& name : shape.forbidden) {
      if (shape.required.contains(name)) return absl::OkStatus();
      object.keywords["properties"][name] = false;
    }
    for (const std::string& name : shape.names) {
      if (shape.forbidden.contains(name)) continue;
      object.nested.push_back(
          {"properties", name, DefinitionOf(shape.Property(name)), shape.required.contains(name)});
    }
    const bool closed = !shape.open && shape.patterns.empty();
    const double room = closed ? static_cast<double>(object.nested.size()) : max_items_;
    for (const auto& [pattern, parts] : shape.patterns)
      object.nested.push_back({"patternProperties", pattern, DefinitionOf(parts)});
    object.keywords["additionalProperties"] = false;
    if (shape.open)
      object.nested.push_back({"additionalProperties", "", DefinitionOf(shape.OtherProperties())});

    if (const double most = Tightest(shape, "maxProperties"); most < room)
      object.keywords["maxProperties"] = static_cast<int64_t>(most);
    const double least = Tightest(shape, "minProperties");
    const auto required = static_cast<double>(shape.required.size());
    // llguidance lets a name that is not declared repeat, and would count it each time.
    if (least > required + 1) {
      return Invalid("\"minProperties\" at ", Place(definition),
                     " cannot be enforced; name the properties under \"required\"");
    }
    if (least > required) object.keywords["minProperties"] = static_cast<int>(least);
    definition.variants.push_back(std::move(object));
    return absl::OkStatus();
  }

  // A required value of the variant that nothing is known to fit, or null.
  const Nested* Obstacle(const Variant& variant) const {
    const auto found = std::ranges::find_if(variant.nested, [&](const Nested& nested) {
      return nested.required && !definitions_[nested.definition].satisfiable;
    });
    return found == variant.nested.end() ? nullptr : &*found;
  }

  void FindSatisfiable() {
    for (bool changed = true; std::exchange(changed, false);) {
      for (Definition& definition : definitions_ | std::views::reverse) {
        const bool was = definition.satisfiable;
        definition.satisfiable =
            was || std::ranges::any_of(definition.variants, [&](const Variant& one) {
              return Obstacle(one) == nullptr;
            });
        changed = changed || definition.satisfiable != was;
      }
    }
  }

  absl::Status WhyUnsatisfiable() const {
    std::set<const Definition*> seen;
    const Definition* at = &definitions_[0];
    while (!at->variants.empty() && seen.insert(at).second)
      at = &definitions_[Obstacle(at->variants[0])->definition];
    return Invalid(Place(*at), at->variants.empty()
                                   ? " is unsatisfiable: no value fits it; loosen it"
                                   : " recurses without end; make one of its steps optional");
  }

  Json ToJson(const Variant& variant, const std::function<Json(size_t)>& refer) const {
    Json json = variant.keywords;
    for (const auto& [keyword, key, number, required] : variant.nested) {
      Json schema = definitions_[number].satisfiable ? refer(number) : Json(false);
      Json& slot = json[keyword];
      if (keyword == "prefixItems") {
        slot.push_back(std::move(schema));
      } else if (keyword == "items" || keyword == "additionalProperties") {
        slot = std::move(schema);
      } else {
        AppendMember(slot.is_null() ? slot = Json::object() : slot, key, std::move(schema));
      }
    }
    return json;
  }

  const SchemaDocument document_;
  ShapeFinder finder_;
  const double max_items_;
  std::deque<Definition> definitions_;
  std::map<SchemaParts, size_t> numbers_;
};

}  // namespace

absl::StatusOr<PreparedSchema> PrepareSchema(std::string_view text, int64_t max_items) {
  CANVASS_ASSIGN_OR_RETURN(const Json schema,
                           ParseJson(text, kMaxJsonDepth, INT_MAX, HugeIntegers::kRounded));
  return SchemaWriter(schema, max_items).Write();
}

}  // namespace canvass
