// Delimited text, as spreadsheets and people write it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "learn/cases/text_file.h"

namespace canvass {

struct CsvRecord {
  int64_t line = 0;  // Where it starts.
  int64_t last_line = 0;
  std::vector<std::string> cells;
  std::string fault;  // If not empty, why it could not be read.

  // The number of cells up to the last that holds something.
  size_t Filled() const;
};

// Stands for a file of one column.
inline constexpr char kNoDelimiter = '\n';

enum class Quoting {
  kAuto,      // As kStandard, but a cell whose lines look like rows is a fault.
  kStandard,  // Quotes enclose a cell.
  kNone,      // Quotes are text.
};

struct CsvDialect {
  char delimiter = ',';
  Quoting quoting = Quoting::kAuto;
  size_t max_cells = 16384;  // A record of several lines with more has lost a closing quote.
};

// The next record, of one line or several. Spaces round a cell are dropped. A quote that is never
// properly closed spoils only its own line. If `used` is set, the record's lines are added to it.
std::optional<CsvRecord> ReadCsvRecord(TextFile& file, const CsvDialect& dialect,
                                       std::vector<Line>* used = nullptr);

// A cell that a spreadsheet will not run as a formula, in quotes if it needs them.
std::string CsvText(std::string text, char delimiter);

}  // namespace canvass
