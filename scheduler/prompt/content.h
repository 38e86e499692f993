// How JSON content reads to the model.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "scheduler/prompt/phrase.h"

namespace canvass {

// The defaults give one line, as JSON is mostly written in the text that models learn from.
struct JsonStyle {
  Phrase array_item;  // Goes before each item of an array.
  bool python_numbers = false;
  bool compact = false;  // Whether the space after each comma and colon is left out.
  bool ascii = false;    // Whether other characters are escaped.
  int indent = 0;        // If positive, each member has a line.
  // If positive, each item of an array this long becomes an object with its "_index".
  int index_from = 0;
  // Whether it is written as an outline, with "key: value" and "- item" lines, and not as JSON.
  bool outline = false;
};

// A JSON string gives its text. An object or array is written with its keys in order, whatever its
// spacing and escapes were. Anything else is INVALID_ARGUMENT.
absl::StatusOr<std::string> JsonAsText(std::string_view json, const JsonStyle& style = {});

}  // namespace canvass
