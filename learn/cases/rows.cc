#include "learn/cases/rows.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "learn/cases/columns.h"
#include "learn/cases/csv_header.h"
#include "learn/cases/names.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

std::string ListOf(const std::vector<std::string>& names, const std::vector<size_t>& places) {
  return absl::StrJoin(places, ", ", [&](std::string* out, size_t i) { *out += Quoted(names[i]); });
}

// One field is the state itself. Several make an object, so that the model sees their names.
v1::AnswerRequest RequestAbout(const Json& fields) {
  v1::AnswerRequest request;
  if (fields.size() == 1 && fields.front().is_string()) {
    request.mutable_state()->set_text(fields.front().get<std::string>());
  } else {
    request.mutable_state()->set_json(
        (fields.size() == 1 && fields.front().is_structured() ? fields.front() : fields).dump());
  }
  return request;
}

class CsvRows final : public RowReader {
 public:
  CsvRows(std::unique_ptr<TextFile> text, CsvHeader header, Columns columns)
      : RowReader(std::move(text)),
        header_(std::move(header)),
        columns_(std::move(columns)),
        named_(CsvRecord{.cells = header_.names}.Filled()) {
    NoteLeftOut(header_.names, columns_.left_out);
  }

  std::optional<InputRow> Next() override {
    std::optional<CsvRecord> record;
    do {
      record = ReadCsvRecord(source(), header_.dialect);
      if (!record) return std::nullopt;
    } while (record->fault.empty() && (record->Filled() == 0 || (record->cells.size() > 1 &&
                                                                 record->cells == header_.names)));
    InputRow row{.line = record->line, .request = Request(*record)};
    if (record->last_line > record->line) NoteLines(*record, row);
    if (columns_.id && *columns_.id < record->cells.size()) row.id = record->cells[*columns_.id];
    for (const auto& [question, column] : columns_.labels) {
      if (column < record->cells.size()) row.labels[question] = record->cells[column];
    }
    return row;
  }

  bool is_csv() const override { return true; }
  std::string id_name() const override { return columns_.id ? header_.names[*columns_.id] : ""; }

 private:
  absl::StatusOr<v1::AnswerRequest> Request(const CsvRecord& record) const {
    if (!record.fault.empty()) return Invalid(record.fault);
    if (record.Filled() > header_.names.size() || record.cells.size() < named_) {
      return Invalid("it has ", record.cells.size(), record.cells.size() == 1 ? " cell" : " cells",
                     ", and the header has ", named_,
                     "; text with a delimiter or a line break in it needs quotes");
    }
    Json fields = Json::object();
    for (const size_t i : columns_.state) {
      const std::string cell = i < record.cells.size() ? record.cells[i] : "";
      const std::string& name = header_.names[i];
      if (!name.empty() || !cell.empty())
        AppendMember(fields, name.empty() ? absl::StrCat("column ", i + 1) : name, cell);
    }
    return RequestAbout(fields);
  }

  // For a record of several lines.
  void NoteLines(const CsvRecord& record, InputRow& row) {
    if (!row.request.ok())
      row.request = Within(absl::StrCat("up to line ", record.last_line), row.request.status());
    // With one column, nothing shows whether quotes enclose a cell or are stray.
    if (header_.names.size() == 1 && header_.dialect.quoting == Quoting::kAuto) {
      Log(file().name(), ": lines ", record.line, " to ", record.last_line,
          " are in quotes, and so one row (see --quoting)");
    }
  }

  const CsvHeader header_;
  const Columns columns_;
  const size_t named_;  // The columns up to the last that has a name.
};

class JsonRows final : public RowReader {
 public:
  JsonRows(std::unique_ptr<TextFile> file, InputOptions options)
      : RowReader(std::move(file)), options_(std::move(options)) {}

  std::optional<InputRow> Next() override {
    std::optional<Line> line;
    do {
      line = source().Next();
      if (!line) return std::nullopt;
    } while (absl::StripAsciiWhitespace(line->text).empty());
    InputRow row{.line = line->number, .request = v1::AnswerRequest()};
    row.request = Request(*line, row);
    return row;
  }

  bool is_csv() const override { return false; }
  std::string id_name() const override {
    return options_.id_column.empty() ? "id" : options_.id_column;
  }

 private:
  absl::StatusOr<v1::AnswerRequest> Request(const Line& line, InputRow& row) {
    if (line.too_long) return Invalid("it is over 32 MiB long");
    CANVASS_ASSIGN_OR_RETURN(Json object, ParseSystemOneJson(line.text));
    if (!object.is_object()) return Invalid("it is a JSON ", object.type_name(), ", not an object");
    row.id = Member(object, id_name());  // So that an error below can be told by its id.
    row.labels = Json::object();
    std::vector<std::string> names;
    std::vector<Json> values;
    for (auto& [name, value] : object.get_ref<Json::object_t&>()) {
      if (value.is_object() && LooseName(name) == "labels") {
        row.labels = std::move(value);
      } else {
        names.push_back(name);
        values.push_back(std::move(value));
      }
    }
    CANVASS_ASSIGN_OR_RETURN(const Columns columns, AssignColumns(names, options_));
    NoteLeftOut(names, columns.left_out);
    if (columns.id) row.id = values[*columns.id];
    for (const auto& [question, column] : columns.labels) {
      if (!row.labels.contains(question)) row.labels[question] = values[column];
    }
    Json fields = Json::object();
    for (const size_t i : columns.state) AppendMember(fields, names[i], values[i]);
    if (options_.state_columns.empty() && IsRequest(fields))
      return ReadSystemOneRequest(fields, row.ignored);
    return RequestAbout(fields);
  }

  // A record may well have a field such as "state": "Ohio" among others.
  static bool IsRequest(const Json& object) {
    const auto known =
        std::ranges::count_if(std::array{"state", "model", "x_options", "x_set", "labels"},
                              [&](const char* key) { return object.contains(key); });
    return Member(object, "questions").is_object() ||
           (object.contains("state") && known == std::ssize(object));
  }

  const InputOptions options_;
};

// Whether the first line that holds anything starts a JSON object.
absl::StatusOr<bool> StartsWithObject(TextFile& file) {
  while (std::optional<Line> line = file.Next()) {
    const std::string_view text = absl::StripAsciiWhitespace(line->text);
    if (text.empty()) continue;
    if (text == "{" || text == "[" || text.starts_with("[{")) {
      return Invalid(
          "it is one JSON document, and must have one object a line; `jq -c '.[]'` makes that of "
          "an array");
    }
    const bool object = text.starts_with('{');
    file.PutBack(*std::move(line));
    return object;
  }
  CANVASS_RETURN_IF_ERROR(file.status());
  return Invalid("it is empty");
}

absl::StatusOr<std::unique_ptr<RowReader>> ReaderFor(std::unique_ptr<TextFile> file,
                                                     const InputOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(const bool json, StartsWithObject(*file));
  if (json || options.path.ends_with(".jsonl") || options.path.ends_with(".ndjson"))
    return std::make_unique<JsonRows>(std::move(file), options);
  std::vector<std::string> wanted = options.state_columns;
  if (!options.id_column.empty()) wanted.push_back(options.id_column);
  for (const auto& [question, column] : options.label_columns) wanted.push_back(column);
  CANVASS_ASSIGN_OR_RETURN(CsvHeader header,
                           ReadCsvHeader(*file, wanted, options.delimiter, options.quoting));
  CANVASS_ASSIGN_OR_RETURN(Columns columns, AssignColumns(header.names, options));
  // This also shows up a file that has no header.
  if (options.state_columns.empty())
    Log(file->name(), ": the state is made of the columns ", ListOf(header.names, columns.state));
  return std::make_unique<CsvRows>(std::move(file), std::move(header), std::move(columns));
}

}  // namespace

void RowReader::NoteLeftOut(const std::vector<std::string>& names,
                            const std::vector<size_t>& places) {
  if (places.empty() || !left_out_.empty()) return;
  left_out_ = ListOf(names, places);
  Log(file_->name(), ": the model does not see ", left_out_, ", which would give answers away");
}

absl::StatusOr<std::unique_ptr<RowReader>> RowReader::Open(const InputOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(std::unique_ptr<TextFile> file,
                           TextFile::Open(options.path, options.encoding));
  const std::string name = file->name();
  return Within(name, ReaderFor(std::move(file), options));
}

}  // namespace canvass
