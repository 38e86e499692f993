#include "cli/batch/csv.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace canvass {
namespace {

// A cell of several lines that grows beyond this has most likely lost its closing quote.
constexpr size_t kMaxQuotedBytes = 4 << 20;

class RecordParser {
 public:
  RecordParser(TextFile& file, char delimiter, Line first) : file_(file), delimiter_(delimiter) {
    lines_.push_back(std::move(first));
  }

  CsvRecord Parse() {
    CsvRecord record{.line = lines_[0].number};
    for (bool more = true; more; more = at_++ < text().size()) {
      SkipSpaces();
      std::optional<std::string> cell =
          at_ < text().size() && text()[at_] == '"' ? QuotedCell() : BareCell();
      if (!cell) {
        for (; lines_.size() > 1; lines_.pop_back()) file_.PutBack(std::move(lines_.back()));
        record.fault = "a quote is opened and not properly closed";
        break;
      }
      record.cells.emplace_back(absl::StripAsciiWhitespace(*cell));
    }
    if (std::ranges::any_of(lines_, &Line::too_long)) record.fault = "it is over 32 MiB long";
    return record;
  }

  std::vector<Line>& lines() { return lines_; }

 private:
  const std::string& text() const { return lines_.back().text; }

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
  char delimiter_;
  std::vector<Line> lines_;
  size_t at_ = 0;  // In the last line.
};

}  // namespace

size_t CsvRecord::Filled() const {
  return cells.rend() - std::find_if(cells.rbegin(), cells.rend(),
                                     [](const std::string& cell) { return !cell.empty(); });
}

std::optional<CsvRecord> ReadCsvRecord(TextFile& file, char delimiter, std::vector<Line>* used) {
  std::optional<Line> first = file.Next();
  if (!first) return std::nullopt;
  RecordParser parser(file, delimiter, *std::move(first));
  CsvRecord record = parser.Parse();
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
