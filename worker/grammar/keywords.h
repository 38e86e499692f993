// What Canvass makes of each keyword of JSON Schema.
#pragma once

#include "absl/status/status.h"
#include "worker/grammar/schema_document.h"

namespace canvass {

// A set of JSON types. A number is an integer or a fraction.
enum JsonTypes : unsigned {
  kNullType = 1,
  kBooleanType = 2,
  kIntegerType = 4,
  kFractionType = 8,
  kStringType = 16,
  kArrayType = 32,
  kObjectType = 64,
  kNumberTypes = kIntegerType | kFractionType,
  kAllTypes = 127,
};

unsigned TypeOf(const Json& value);
// The types that the "type" and "nullable" of a checked schema allow.
unsigned StatedTypes(const Json& schema);
// The value of a "type" keyword.
Json TypeNames(unsigned types);

// Refuses a schema object that has a malformed or misspelt keyword. It does not look into
// subschemas. Any keyword that it does not know is an annotation.
absl::Status CheckKeywords(const SchemaDocument& document, const Json& schema);

// Refuses a keyword that would constrain a value of `types` and cannot be enforced.
absl::Status CheckEnforceable(const SchemaDocument& document, const Json& schema, unsigned types);

// Whether the schema itself constrains a value, leaving aside "$ref", "allOf", "anyOf" and "oneOf".
bool HasOwnConstraints(const Json& schema);

}  // namespace canvass
