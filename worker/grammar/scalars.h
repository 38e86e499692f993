// Turns the keywords for strings and numbers into ones that llguidance enforces exactly.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/grammar/schema_document.h"

namespace canvass {

// Patterns that a string must all match to fit the "pattern" and "format" of `schema`. The
// look-aheads that Pydantic and Zod emit become patterns of their own.
std::vector<std::string> StringPatterns(const Json& schema);

// Whether `pattern` is found in `text`. False if the pattern is malformed.
bool PatternMatches(std::string_view pattern, std::string_view text);

// Schemas that a string or number must all fit to fit those keywords of `schema`. They have no
// "type". A bound that llguidance cannot hold is moved inwards.
absl::StatusOr<std::vector<Json>> ScalarConstraints(const SchemaDocument& document,
                                                    const Json& schema, unsigned types);

// Whether llguidance, which holds numbers as doubles, would write every number in `value` exactly.
bool IsExactConstant(const Json& value);

}  // namespace canvass
