// Rewrites a caller's JSON schema in the few keywords that llguidance enforces exactly.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace canvass {

struct PreparedSchema {
  // One alternative for one value, without what is nested in it. If the whole cannot be compiled,
  // the piece that cannot either shows where the fault is.
  struct Piece {
    std::string place;  // In the caller's schema.
    std::string text;
    bool has_pattern;
  };

  std::string text;
  std::vector<Piece> pieces;
};

// Every value that fits the result fits `text`. The reply must have no room for more than
// `max_items` in one array or object, since larger bounds are dropped. INVALID_ARGUMENT gives the
// place of a fault and what to change.
absl::StatusOr<PreparedSchema> PrepareSchema(std::string_view text, int64_t max_items);

}  // namespace canvass
