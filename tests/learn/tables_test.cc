// Seeded tables with awkward quotes, separators and line ends. No row may vanish.
#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "learn/cases/rows.h"
#include "tests/support/scratch_folder.h"

namespace canvass {
namespace {

struct WrittenRow {
  int64_t line;
  std::string id;
  std::string text;
};

// A table as a spreadsheet writes it, or as a script does that just joins cells.
class RandomTable {
 public:
  RandomTable(int seed, bool quotes_cells) : random_(seed), quotes_cells_(quotes_cells) {
    delimiter_ = Pick({",", ";", "\t", "|"});
    ending_ = Pick({"\n", "\r\n", "\r"});
    std::vector<std::string> names = {"id", "text", "note"};
    names.resize(2 + random_() % 2);
    std::ranges::shuffle(names, random_);
    if (random_() % 4 == 0) AddLine("Tickets");
    AddLine(absl::StrJoin(names, delimiter_));
    for (int i = 0; i < 12; ++i) {
      if (random_() % 8 == 0) AddLine("");
      const WrittenRow& row = rows_.emplace_back(lines_ + 1, absl::StrCat("r", i), Text());
      std::vector<std::string> cells;
      cells.reserve(names.size());
      for (const std::string& name : names)
        cells.push_back(name == "id" ? row.id : Cell(name == "text" ? row.text : Text()));
      AddLine(absl::StrJoin(cells, delimiter_));
    }
  }

  const std::string& file() const { return file_; }
  const std::vector<WrittenRow>& rows() const { return rows_; }

 private:
  std::string Pick(const std::vector<std::string>& choices) {
    return choices[random_() % choices.size()];
  }

  std::string Text() {
    std::string text = Pick({"ok", "\"never", "é", "\"Great\" he said", "5", "'tis"});
    for (auto n = random_() % 3; n > 0; --n) {
      const std::string piece =
          Pick({" again", " 5\" wide", ", well", "; no", "|x", ",000", "\nThanks"});
      if (quotes_cells_ || piece.find_first_of(delimiter_ + "\n") == std::string::npos)
        text += piece;
    }
    return text + Pick({"", "", "", "\""});
  }

  std::string Cell(const std::string& text) const {
    if (!quotes_cells_ || text.find_first_of(delimiter_ + "\"\n") == std::string::npos) return text;
    return '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
  }

  void AddLine(const std::string& text) {
    lines_ += 1 + std::ranges::count(text, '\n');
    file_ += text + ending_;
  }

  std::mt19937 random_;
  const bool quotes_cells_;
  std::string delimiter_, ending_, file_;
  int64_t lines_ = 0;
  std::vector<WrittenRow> rows_;
};

struct Outcome {
  std::map<std::string, std::string> answered;  // The state, by id.
  std::set<int64_t> reported;                   // Lines.
};

Outcome ReadTable(const RandomTable& table, Quoting quoting) {
  ScratchFolder folder;
  const auto reader = RowReader::Open({.path = folder.Write("table", table.file()),
                                       .state_columns = {"text"},
                                       .id_column = "id",
                                       .quoting = quoting});
  Outcome outcome;
  EXPECT_TRUE(reader.ok()) << reader.status() << table.file();
  while (const std::optional<InputRow> row = reader.ok() ? (*reader)->Next() : std::nullopt) {
    if (row->request.ok()) {
      outcome.answered[row->id] = row->request->state().text();
      continue;
    }
    constexpr std::string_view kRange = "up to line ";
    const std::string message(row->request.status().message());
    const int64_t last =
        message.starts_with(kRange) ? std::stol(message.substr(kRange.size())) : row->line;
    for (int64_t line = row->line; line <= last; ++line) outcome.reported.insert(line);
  }
  return outcome;
}

TEST(TablesTest, EveryRowIsAnsweredOrReportedByItsLine) {
  std::array<int, 2> reported{};
  for (int seed = 0; seed < 600; ++seed) {
    const RandomTable table(seed, /*quotes_cells=*/seed % 2 == 1);
    const Outcome outcome = ReadTable(table, Quoting::kAuto);
    for (const WrittenRow& row : table.rows()) {
      ASSERT_NE(outcome.answered.contains(row.id), outcome.reported.contains(row.line))
          << row.id << " of\n"
          << table.file();
      reported[seed % 2] += outcome.reported.contains(row.line) ? 1 : 0;
      if (seed % 2 == 1 && outcome.answered.contains(row.id)) {
        ASSERT_EQ(outcome.answered.at(row.id), row.text) << table.file();
      }
    }
  }
  EXPECT_GT(reported[0], 300);  // The stray quotes do bite,
  EXPECT_LT(reported[1], 72);   // and under 2% of well-written rows are doubted.
}

TEST(TablesTest, WithTheQuotingNamedEveryRowIsReadAsWritten) {
  for (int seed = 0; seed < 300; ++seed) {
    const RandomTable table(seed, /*quotes_cells=*/seed % 2 == 1);
    Outcome outcome = ReadTable(table, seed % 2 == 1 ? Quoting::kStandard : Quoting::kNone);
    for (const WrittenRow& row : table.rows())
      ASSERT_EQ(outcome.answered[row.id], row.text) << table.file();
  }
}

}  // namespace
}  // namespace canvass
