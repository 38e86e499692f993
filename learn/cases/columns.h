// Decides what each column of a table, or each field of a JSON record, is for.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "learn/cases/rows.h"

namespace canvass {

// Columns are known by their places.
struct Columns {
  std::optional<size_t> id;
  std::vector<size_t> state;
  std::map<std::string, size_t> labels;  // By question id.
  // Those that hold labels or earlier answers, and so are kept from the model.
  std::vector<size_t> left_out;
};

// INVALID_ARGUMENT if a column that `options` name is missing, or could be one of several.
absl::StatusOr<Columns> AssignColumns(const std::vector<std::string>& names,
                                      const InputOptions& options);

}  // namespace canvass
