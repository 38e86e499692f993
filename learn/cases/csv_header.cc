#include "learn/cases/csv_header.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "learn/cases/names.h"

namespace canvass {
namespace {

constexpr size_t kSampleRecords = 60;

// The start of a file, as one delimiter would have it.
struct Reading {
  char delimiter;
  std::vector<CsvRecord> records;  // Blank ones left out.
  size_t width = 1;                // The commonest number of cells above one, if there is any.
  size_t agreeing = 0;             // The records that have it.
  size_t header = 0;
  bool has_wanted = false;
};

size_t CountFilled(const CsvRecord& record) {
  return record.cells.size() - std::ranges::count(record.cells, "");
}

Reading Sample(TextFile& file, char delimiter, Quoting quoting) {
  Reading reading{delimiter};
  std::vector<Line> used;
  std::map<size_t, size_t> widths;
  for (size_t i = 0; i < kSampleRecords; ++i) {
    std::optional<CsvRecord> record = ReadCsvRecord(file, {delimiter, quoting}, &used);
    if (!record) break;
    if (record->Filled() == 0) continue;
    if (record->cells.size() > 1) ++widths[record->cells.size()];
    reading.records.push_back(*std::move(record));
  }
  for (; !used.empty(); used.pop_back()) file.PutBack(std::move(used.back()));
  for (const auto& [width, count] : widths) {
    if (count >= reading.agreeing)
      std::tie(reading.width, reading.agreeing) = std::pair(width, count);
  }
  return reading;
}

void FindHeader(Reading& reading, const std::vector<std::string>& wanted) {
  const auto has_wanted = [&](const CsvRecord& record) {
    return std::ranges::none_of(wanted, [&](const std::string& name) {
      return NameIndex(record.cells).Find(name).empty();
    });
  };
  auto header = std::ranges::find_if(reading.records, has_wanted);
  reading.has_wanted = !wanted.empty() && header != reading.records.end();
  if (!reading.has_wanted) {
    // A title fills one cell, or at most half of a wide table's.
    size_t fullest = 0;
    for (const CsvRecord& record : reading.records)
      fullest = std::max(fullest, std::min(CountFilled(record), reading.width));
    const bool table =
        2 * reading.agreeing > reading.records.size() || reading.records.front().cells.size() > 1;
    header = std::ranges::find_if(reading.records, [&](const CsvRecord& record) {
      const bool after_row_numbers = record.cells.size() == 2 && record.cells[0].empty();
      return !table || after_row_numbers || 2 * CountFilled(record) > fullest;
    });
  }
  reading.header = header == reading.records.end() ? 0 : header - reading.records.begin();
}

// Higher for a reading that is more likely right.
std::tuple<bool, bool, ptrdiff_t, size_t> Merit(const Reading& reading) {
  const size_t width = reading.records[reading.header].cells.size();
  const auto like_header = std::ranges::count(
      reading.records, width, [](const CsvRecord& record) { return record.cells.size(); });
  return {reading.has_wanted, width > 1, like_header, width};
}

// Excel's "sep=;" line.
std::optional<char> DeclaredDelimiter(TextFile& file) {
  std::optional<Line> line = file.Next();
  if (line && line->text.size() == 5 && absl::StartsWithIgnoreCase(line->text, "sep="))
    return line->text.back();
  if (line) file.PutBack(*std::move(line));
  return std::nullopt;
}

absl::Status CheckHeader(const CsvRecord& header, const std::vector<std::string>& wanted) {
  if (!header.fault.empty()) return Invalid("line ", header.line, ": ", header.fault);
  for (const std::string& name : wanted) {
    const size_t found = NameIndex(header.cells).Find(name).size();
    if (found == 1) continue;
    return Invalid("it has ", found == 0 ? "no column " : "several columns ", Quoted(name),
                   "; line ", header.line, " has ",
                   absl::StrJoin(header.cells, ", ", [](std::string* out, const std::string& cell) {
                     *out += Quoted(cell);
                   }));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CsvHeader> ReadCsvHeader(TextFile& file, const std::vector<std::string>& wanted,
                                        std::optional<char> delimiter, Quoting quoting) {
  if (const std::optional<char> declared = DeclaredDelimiter(file); !delimiter)
    delimiter = declared;
  std::vector<Reading> readings;
  for (const char candidate : delimiter ? std::string(1, *delimiter) : ",;\t|") {
    Reading reading = Sample(file, candidate, quoting);
    CANVASS_RETURN_IF_ERROR(file.status());
    if (reading.records.empty()) return Invalid("it has no header row");
    FindHeader(reading, wanted);
    readings.push_back(std::move(reading));
  }
  const Reading& best = *std::ranges::max_element(readings, {}, Merit);
  const CsvRecord& header = best.records[best.header];
  CANVASS_RETURN_IF_ERROR(CheckHeader(header, wanted));
  if (best.header > 0) {
    // One column of texts with commas in them looks just like a title above a table.
    const CsvRecord& above = best.records[best.header - 1];
    if (!best.has_wanted && !delimiter && above.cells.size() == 1 &&
        above.line + 1 == header.line) {
      return Invalid("the header could be line ", best.records[0].line, " or line ", header.line,
                     "; name columns with --state-columns");
    }
    Log(file.name(), ": the header is line ", header.line, "; the lines above it are skipped");
  }
  while (ReadCsvRecord(file, {best.delimiter, quoting}).value_or(header).line < header.line) {
  }
  // A few cells too many are reported as such.
  const size_t width = header.cells.size();
  return CsvHeader{{width == 1 ? kNoDelimiter : best.delimiter, quoting, 2 * width + 8},
                   header.cells};
}

}  // namespace canvass
