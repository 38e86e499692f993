#include "learn/cases/rows.h"

#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "learn/cases/csv.h"
#include "tests/support/scratch_folder.h"

namespace canvass {
namespace {

using namespace std::string_literals;
using Rows = std::vector<std::string>;

// Each row as "LINE ID STATE" or "LINE ID ! ERROR"; or else the file's error.
Rows Read(const std::string& contents, InputOptions options = {}) {
  ScratchFolder folder;
  options.path = folder.Write("input", contents);
  const auto reader = RowReader::Open(options);
  if (!reader.ok()) return {std::string(reader.status().message().substr(options.path.size() + 2))};
  Rows rows;
  while (const std::optional<InputRow> row = (*reader)->Next()) {
    const auto& request = row->request;
    rows.push_back(absl::StrCat(row->line, " ", row->id.dump(), " ",
                                request.ok() ? request->state().text() + request->state().json()
                                             : absl::StrCat("! ", request.status().message())));
  }
  return rows;
}

TEST(RowsTest, TheStateIsEveryColumnButTheIdUnlessNamed) {
  const std::string file = "ID,subject,body\n007,Hi,\"a, \"\"b\"\"\r\nc\"\n";
  EXPECT_EQ(Read(file), Rows{R"(2 "007" {"subject":"Hi","body":"a, \"b\"\nc"})"});
  EXPECT_EQ(Read(file, {.state_columns = {"Subject"}}), Rows{R"(2 "007" Hi)"});
  EXPECT_EQ(Read(file, {.state_columns = {"text"}}),
            Rows{R"(it has no column "text"; line 1 has "ID", "subject", "body")"});
  EXPECT_EQ(Read(",text\n0,a\n1,b\n"), (Rows{"2 null a", "3 null b"}));
}

TEST(RowsTest, ReadsTheDelimitersAndLineEndsThatSpreadsheetsSave) {
  for (const std::string& file :
       {"id;text\r\n1;é, 1,5\r\n"s, "id\ttext\r1\té, 1,5"s, "id | text\n1 | é, 1,5\n\n\x1a"s,
        "\xef\xbb\xbfid,text,\n1, \"é, 1,5\" ,\n,,\n"s}) {
    EXPECT_EQ(Read(file), Rows{R"(2 "1" é, 1,5)"}) << file;
  }
}

TEST(RowsTest, AnEncodingOtherThanUtf8MustBeNamed) {
  const std::string wide = "\xff\xfet\0\n\0\xe9\0"s;
  EXPECT_EQ(Read(wide, {.encoding = "utf-16"}), Rows{"2 null é"});
  EXPECT_EQ(Read("t\n\xe9", {.encoding = "windows-1252"}), Rows{"2 null é"});
  for (const auto& [file, line] : {std::pair{wide, 1},
                                   {wide.substr(2), 1},
                                   {"id,t\r\n1,é\r\n2,\xb0\xfc\r\n", 3},
                                   {"t\n\xc3", 2}}) {
    const Rows rows = Read(file);
    ASSERT_EQ(rows.size(), 1);
    EXPECT_TRUE(rows[0].starts_with(absl::StrCat("line ", line, ": it is not text in UTF-8")))
        << rows[0];
    EXPECT_NE(rows[0].find("--encoding"), std::string::npos);
  }
  EXPECT_EQ(Read("text\n\x93\x8c\x8b\x9e\n", {.encoding = "shift_jis"}), Rows{"2 null 東京"});
}

TEST(RowsTest, SkipsATitleButDoesNotGuessWhereItCouldBeTheHeader) {
  EXPECT_EQ(Read("Tickets\n\nid,text\n1,a\n"), Rows{R"(4 "1" a)"});
  EXPECT_EQ(Read("Tickets,\nid,text\n1,a\n"), Rows{R"(3 "1" a)"});
  EXPECT_EQ(Read("sep=;\nid;a,b,c\n1;d,e,f\n"), Rows{R"(3 "1" d,e,f)"});
  const std::string unclear = "text\nHello, world\nWell, no\n";
  EXPECT_EQ(Read(unclear),
            Rows{"the header could be line 1 or line 2; name columns with --state-columns"});
  EXPECT_EQ(Read(unclear, {.state_columns = {"text"}}),
            (Rows{"2 null Hello, world", "3 null Well, no"}));
}

TEST(RowsTest, ABadRowSpoilsNoOther) {
  const std::string advice = "; text with a delimiter or a line break in it needs quotes";
  const std::string open =
      "! a quote is opened and not properly closed; if quotes are just text in this file, give "
      "--quoting none";
  EXPECT_EQ(
      Read("id,text\n1,\"open\n2,\"é\"\n3,a,b\n4\n5,\"Great\" he said\n7,\"never closed\n8,é\n"),
      (Rows{R"(2 "1" )" + open, R"(3 "2" é)",
            R"(4 "3" ! it has 3 cells, and the header has 2)" + advice,
            R"(5 "4" ! it has 1 cell, and the header has 2)" + advice, R"(6 "5" "Great" he said)",
            R"(7 "7" )" + open, R"(8 "8" é)"}));
}

TEST(RowsTest, StrayQuotesSwallowNoRow) {
  const std::string file = "id\ttext\n1\t\"never again\n2\tok\n3\tthe screen is 5\"\n4\tgood\n";
  const Rows rows = Read(file);
  EXPECT_TRUE(rows[0].starts_with(R"(2 "1" ! up to line 4: these lines could be one row)"));
  EXPECT_EQ(
      Read(file, {.quoting = Quoting::kNone}),
      (Rows{R"(2 "1" "never again)", R"(3 "2" ok)", R"(4 "3" the screen is 5")", R"(5 "4" good)"}));
}

TEST(RowsTest, ALetterInACellIsNotTakenForRows) {
  for (const std::string letter : {"Hello\nThanks, Bob", "Hi,\nIt is late.\nRegards,\nAnn", "a\nb"})
    EXPECT_EQ(Read("id,text\n1,\"" + letter + "\"\n"), Rows{R"(2 "1" )" + letter});
}

TEST(RowsTest, AJsonLineIsARequestOrARecord) {
  EXPECT_EQ(Read(R"({"id": 1, "state": "s", "labels": {}})"
                 "\n\n"
                 R"({"id": "b", "state": "Ohio", "n": 2})"
                 "\n[]\n"),
            (Rows{"1 1 s", R"(3 "b" {"state":"Ohio","n":2})",
                  "4 null ! it is a JSON array, not an object"}));
  EXPECT_EQ(Read(R"({"k": 1, "a": "x", "b": "y"})", {.state_columns = {"b"}, .id_column = "k"}),
            Rows{"1 1 y"});
}

TEST(RowsTest, AFileOfAnotherKindIsNamed) {
  EXPECT_EQ(Read("PK\3\4..."), Rows{"it is a workbook or an archive; save it as CSV"});
  EXPECT_TRUE(Read("[\n{}\n]")[0].starts_with("it is one JSON document"));
  EXPECT_EQ(Read("\n"), Rows{"it is empty"});
}

TEST(RowsTest, CharactersAndLineEndsMayStraddleBlocks) {
  std::mt19937 random(1);
  std::string file = "id,text\r\n";
  Rows expected;
  for (int i = 0; i < 20000; ++i) {
    std::string text = "x";
    for (auto n = random() % 12; n > 0; --n)
      text += std::array{"é", "😀", "\"", ",", "a"}[random() % 5];
    absl::StrAppend(&file, i, ",", CsvText(text, ','), "\r\n");
    expected.push_back(absl::StrCat(i + 2, " \"", i, "\" ", text));
  }
  EXPECT_EQ(Read(file), expected);
}

TEST(CsvTextTest, NoCellRunsAsAFormula) {
  EXPECT_EQ(CsvText("=1+1", ','), "'=1+1");
  EXPECT_EQ(CsvText("\t@SUM(A1)", ','), "\"'\t@SUM(A1)\"");
  EXPECT_EQ(CsvText("-2+3", ','), "'-2+3");
  EXPECT_EQ(CsvText("-23", ','), "-23");
}

}  // namespace
}  // namespace canvass
