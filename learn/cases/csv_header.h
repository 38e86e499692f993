// Finds a CSV file's delimiter and header row.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "learn/cases/csv.h"

namespace canvass {

struct CsvHeader {
  CsvDialect dialect;
  std::vector<std::string> names;
};

// Reads up to the end of the header, past any title above it. `wanted` are names that it must have.
// An error says what to pass where the file can be read in two ways.
absl::StatusOr<CsvHeader> ReadCsvHeader(TextFile& file, const std::vector<std::string>& wanted,
                                        std::optional<char> delimiter, Quoting quoting);

}  // namespace canvass
