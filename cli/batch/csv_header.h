// Finds a CSV file's delimiter and header row.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/batch/csv.h"

namespace canvass {

struct CsvHeader {
  char delimiter = ',';
  std::vector<std::string> names;
};

// Reads up to the end of the header, past any title above it. `wanted` are names that it must have.
// An error says what to pass where the file can be read in two ways.
absl::StatusOr<CsvHeader> ReadCsvHeader(TextFile& file, const std::vector<std::string>& wanted,
                                        std::optional<char> delimiter);

// The places of a name among `names`. Case counts only if it tells two apart.
std::vector<size_t> FindColumn(const std::vector<std::string>& names, const std::string& name);

}  // namespace canvass
