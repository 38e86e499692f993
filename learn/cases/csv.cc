#include "learn/cases/csv.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace canvass {
namespace {

// A cell of several lines that grows beyond this has most likely lost its closing quote.
constexpr size_t kMaxQuotedBytes = 4 << 20;

class RecordParser {
 public:
  RecordParser(TextFile& file, const CsvDialect& dialect, Line first)
      : file_(file), dialect_(dialect), delimiter_(dialect.delimiter) {
    lines_.push_back(std::move(first));
  }

  CsvRecord Parse() {
    CsvRecord record{.line = lines_[0].number};
    for (bool more = true; more; more = at_++ < text().size()) {
      spaced_ = spaced_ || (at_ > 0 && text()[at_] == ' ');
      SkipSpaces();
      const bool quoted = dialect_.quoting != Quoting::kNone && text()[at_] == '"';
      std::optional<std::string> cell = quoted ? QuotedCell() : BareCell();
      if (!cell || (lines_.size() > 1 && record.cells.size() == dialect_.max_cells)) {
        for (; lines_.size() > 1; lines_.pop_back()) file_.PutBack(std::move(lines_.back()));
        record.fault =
            "a quote is opened and not properly closed; if quotes are just text in "
            "this file, give --quoting none";
        break;
      }
      record.cells.emplace_back(absl::StripAsciiWhitespace(*cell));
    }
    record.last_line = lines_.back().number;
    if (dialect_.quoting == Quoting::kAuto && LinesLookLikeRows(record.cells.size())) {
      record.fault =
          "these lines could be one row with a quoted cell, or several rows with stray "
          "quotes; give --quoting standard or --quoting none";
    }
    if (std::ranges::any_of(lines_, &Line::too_long)) record.fault = "it is over 32 MiB long";
    return record;
  }

  std::vector<Line>& lines() { return lines_; }

 private:
  const std::string& text() const { return lines_.back().text; }

  // Whether `line` has the delimiters of a row. In prose, a space or the line's end follows a
  // comma.
  bool LooksLikeRow(const std::string& line, size_t cells) const {
    const bool in_prose = (delimiter_ == ',' || delimiter_ == ';') && !spaced_;
    size_t all = 0;
    size_t tight = 0;
    for (size_t at = 0; at < line.size(); ++at) {
      if (line[at] != delimiter_) continue;
      ++all;
      tight += at + 1 < line.size() && line[at + 1] != ' ' ? 1 : 0;
    }
    if (!in_prose) return all + 1 == cells;
    return tight + 1 == cells || (all + 1 == cells && tight > 0);
  }

  // A quote at the start of one row's text and an inch mark at the end of another's make a
  // well-formed cell of all that lies between.
  bool LinesLookLikeRows(size_t cells) const {
    if (lines_.size() < 2 || cells < 2) return false;
    const auto is_row = [&](const Line& line) { return LooksLikeRow(line.text, cells); };
    const auto rows = std::ranges::count_if(lines_, is_row);
    const auto blank = std::ranges::count(lines_, "", &Line::text);
    return (is_row(lines_.front()) && is_row(lines_.back())) ||
           (rows > 1 && 2 * rows > std::ssize(lines_) - blank);
  }

  void SkipSpaces() {
    while (at_ < text().size() && text()[at_] != delimiter_ && absl::ascii_isblank(text()[at_]))
      ++at_;
  }

  std::string BareCell() {
    const size_t start = std::exchange(at_, std::min(text().find(delimiter_, at_), text().size()));
    return text().substr(start, at_ - start);
  }

  std::optional<std::string> QuotedCell() {
    const size_t start = at_++;
    const size_t first_line = lines_.size();
    std::string cell;
    while (true) {
      const size_t quote = std::min(text().find('"', at_), text().size());
      cell.append(text(), at_, quote - at_);
      at_ = quote + 1;
      if (quote == text().size()) {
        std::optional<Line> next = cell.size() > kMaxQuotedBytes ? std::nullopt : file_.Next();
        if (!next) return std::nullopt;
        lines_.push_back(*std::move(next));
        cell += '\n';
        at_ = 0;
      } else if (at_ < text().size() && text()[at_] == '"') {
        cell += text()[at_++];
      } else {
        break;
      }
    }
    SkipSpaces();
    if (at_ == text().size() || text()[at_] == delimiter_) return cell;
    if (lines_.size() > first_line) return std::nullopt;
    at_ = start;  // The quotes were part of the text, as in: "Great" he said.
    return BareCell();
  }

  TextFile& file_;
  const CsvDialect dialect_;
  const char delimiter_;
  bool spaced_ = false;  // Whether a space has followed a delimiter between cells.
  std::vector<Line> lines_;
  size_t at_ = 0;  // In the last line.
};

}  // namespace

size_t CsvRecord::Filled() const {
  return cells.rend() - std::find_if(cells.rbegin(), cells.rend(),
                                     [](const std::string& cell) { return !cell.empty(); });
}

std::optional<CsvRecord> ReadCsvRecord(TextFile& file, const CsvDialect& dialect,
                                       std::vector<Line>* used) {
  std::optional<Line> first = file.Next();
  if (!first) return std::nullopt;
  RecordParser parser(file, dialect, *std::move(first));
  CsvRecord record = parser.Parse();
  if (!file.status().ok()) return std::nullopt;
  if (used != nullptr) std::ranges::move(parser.lines(), std::back_inserter(*used));
  return record;
}

std::string CsvText(std::string text, char delimiter) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  const bool formula =
      start != std::string::npos && std::string_view("=+-@").find(text[start]) != std::string::npos;
  const bool negative_number = text.size() > 1 && text[0] == '-' &&
                               std::all_of(text.begin() + 1, text.end(), absl::ascii_isdigit);
  if (formula && !negative_number) text.insert(0, "'");
  // Some spreadsheets split at a semicolon or a tab whatever the file's delimiter is.
  if (text.find_first_of(std::string("\";\t\r\n") + delimiter) == std::string::npos) return text;
  return '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
}

}  // namespace canvass
