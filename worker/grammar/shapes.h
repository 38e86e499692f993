// Resolves "$ref", "allOf", "anyOf" and "oneOf" into a list of plain alternatives.
//
// llguidance can combine schemas too, but it cannot tell us which properties an object names in all
// its parts, nor look through references to see that the options of a "oneOf" exclude each other.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/grammar/keywords.h"

namespace canvass {

// Schemas of one document that a value must all fit. Any value fits none.
using SchemaParts = std::vector<const Json*>;

// One alternative for a value.
struct ValueShape {
  SchemaParts parts;  // Only their own keywords count.
  unsigned types = kAllTypes;
  std::optional<std::vector<const Json*>> values;  // From "const" and "enum".

  // For an object: the properties that it may have, in order, and those that it must or must not.
  std::vector<std::string> names;
  std::set<std::string> required, forbidden;
  std::map<std::string, SchemaParts> patterns;  // Further names, with their values' schemas.
  bool open = true;                             // Whether it may have any other name.

  SchemaParts Property(const std::string& name) const;
  SchemaParts OtherProperties() const;
  // The number of an array's first items that have schemas of their own.
  size_t TupleSize() const;
  SchemaParts Item(size_t index) const;
};

// Its methods give INVALID_ARGUMENT, with the place, for a schema that is malformed or too large.
class ShapeFinder {
 public:
  static constexpr int kMaxDepth = 1024;  // Of references and combinations, for one value.
  static constexpr size_t kMaxAlternatives = 4096;

  explicit ShapeFinder(const SchemaDocument& document) : document_(document) {}

  // The shapes in which a model may write a value that fits `parts`. They are narrower than the
  // schema: an object has only the properties that are named, unless others are asked for.
  absl::StatusOr<std::vector<ValueShape>> Writable(const SchemaParts& parts);

 private:
  struct Choice {
    const Json* options;  // The array of a "oneOf".
    const Json* chosen;
  };
  struct Alternative {
    SchemaParts parts;
    std::vector<Choice> choices;
  };
  using Alternatives = std::vector<Alternative>;

  absl::Status Spend(size_t steps, const Json& schema);
  absl::StatusOr<Alternatives> Expand(const SchemaParts& parts);
  absl::Status Apply(const Json& schema, Alternatives& alternatives);
  absl::Status ApplyKeyword(const Json& schema, const std::string& keyword, const Json& value,
                            Alternatives& alternatives);
  absl::Status Branch(const Json& options, bool exclusive, Alternatives& alternatives);

  // Shapes that cover every value that fits `parts`.
  absl::StatusOr<const std::vector<ValueShape>*> Valid(const SchemaParts& parts);
  absl::StatusOr<ValueShape> Merge(const SchemaParts& parts);
  absl::Status Narrow(ValueShape& shape);
  absl::Status LimitNames(const Json& property_names, ValueShape& shape);

  absl::Status RuleOutOtherOptions(const Choice& choice, ValueShape& shape);
  // Whether nothing that is written in `shape` can fit `rival`. False if that is not certain.
  absl::StatusOr<bool> Excludes(const ValueShape& shape, const ValueShape& rival, int depth);
  absl::StatusOr<bool> ExcludesBy(const std::string& name, const ValueShape& shape,
                                  const ValueShape& rival, int depth);

  const SchemaDocument& document_;
  std::set<const Json*> in_progress_;
  std::map<SchemaParts, std::vector<ValueShape>> valid_;
  size_t steps_ = 0;
};

}  // namespace canvass
