#include "cli/batch/rows.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "cli/batch/csv_header.h"
#include "common/log.h"
#include "common/quote.h"
#include "common/status.h"
#include "common/unicode.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

absl::Status Undecodable() {
  return Invalid("it has bytes that are not text in the file's encoding (see --encoding)");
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
  CsvRows(std::unique_ptr<TextFile> text, CsvHeader header, const InputOptions& options)
      : RowReader(std::move(text)),
        header_(std::move(header)),
        named_(CsvRecord{.cells = header_.names}.Filled()) {
    const std::vector<size_t> ids =
        FindColumn(header_.names, options.id_column.empty() ? "id" : options.id_column);
    if (!ids.empty()) id_column_ = ids[0];
    for (const std::string& name : options.state_columns)
      state_columns_.push_back(FindColumn(header_.names, name)[0]);
    for (const std::string& name : options.label_columns) {
      if (const std::vector<size_t> found = FindColumn(header_.names, name); !found.empty())
        label_columns_[found[0]] = name;
    }
    for (size_t i = 0; options.state_columns.empty() && i < header_.names.size(); ++i) {
      // A first column with no name holds row numbers.
      if (i != id_column_ && !label_columns_.contains(i) && (i > 0 || !header_.names[i].empty()))
        state_columns_.push_back(i);
    }
    if (!options.state_columns.empty() || state_columns_.empty()) return;
    // This also shows up a file that has no header.
    Log(file().name(), ": the state is made of the columns ",
        absl::StrJoin(state_columns_, ", ",
                      [this](std::string* out, size_t i) { *out += Quoted(header_.names[i]); }));
  }

  absl::Status CheckColumns() const {
    if (!std::ranges::all_of(header_.names, IsUtf8)) return Within("the header", Undecodable());
    return state_columns_.empty() ? Invalid("it has no column but the id") : absl::OkStatus();
  }

  std::optional<InputRow> Next() override {
    std::optional<CsvRecord> record;
    do {
      record = ReadCsvRecord(source(), header_.delimiter);
      if (!record) return std::nullopt;
    } while (record->fault.empty() && (record->Filled() == 0 || (record->cells.size() > 1 &&
                                                                 record->cells == header_.names)));
    InputRow row{.line = record->line, .request = Request(*record)};
    if (id_column_ && *id_column_ < record->cells.size() && IsUtf8(record->cells[*id_column_]))
      row.id = record->cells[*id_column_];
    for (const auto& [column, name] : label_columns_) {
      if (column < record->cells.size()) row.labels[name] = record->cells[column];
    }
    return row;
  }

  bool is_csv() const override { return true; }
  std::string id_name() const override { return id_column_ ? header_.names[*id_column_] : ""; }

 private:
  absl::StatusOr<v1::AnswerRequest> Request(const CsvRecord& record) const {
    if (!record.fault.empty()) return Invalid(record.fault);
    if (record.Filled() > header_.names.size() || record.cells.size() < named_) {
      return Invalid("it has ", record.cells.size(), record.cells.size() == 1 ? " cell" : " cells",
                     ", and the header has ", named_,
                     "; text with a delimiter or a line break in it needs quotes");
    }
    if (!std::ranges::all_of(record.cells, IsUtf8)) return Undecodable();
    Json fields = Json::object();
    for (const size_t i : state_columns_) {
      const std::string cell = i < record.cells.size() ? record.cells[i] : "";
      const std::string& name = header_.names[i];
      if (!name.empty() || !cell.empty())
        AppendMember(fields, name.empty() ? absl::StrCat("column ", i + 1) : name, cell);
    }
    return RequestAbout(fields);
  }

  CsvHeader header_;
  size_t named_;  // The columns up to the last that has a name.
  std::optional<size_t> id_column_;
  std::vector<size_t> state_columns_;
  std::map<size_t, std::string> label_columns_;
};

class JsonRows final : public RowReader {
 public:
  JsonRows(std::unique_ptr<TextFile> file, const InputOptions& options)
      : RowReader(std::move(file)),
        state_fields_(options.state_columns),
        label_fields_(options.label_columns),
        id_field_(options.id_column) {}

  std::optional<InputRow> Next() override {
    std::optional<Line> line;
    do {
      line = source().Next();
      if (!line) return std::nullopt;
    } while (absl::StripAsciiWhitespace(line->text).empty());
    Json id, labels;
    absl::StatusOr<v1::AnswerRequest> request = Request(*line, id, labels);
    return InputRow{line->number, std::move(id), std::move(request), std::move(labels)};
  }

  bool is_csv() const override { return false; }
  std::string id_name() const override { return id_field_.empty() ? "id" : id_field_; }

 private:
  absl::StatusOr<v1::AnswerRequest> Request(const Line& line, Json& id, Json& labels) const {
    if (line.too_long) return Invalid("it is over 32 MiB long");
    if (!IsUtf8(line.text)) return Undecodable();
    CANVASS_ASSIGN_OR_RETURN(Json object, ParseSystemOneJson(line.text));
    if (!object.is_object()) return Invalid("it is a JSON ", object.type_name(), ", not an object");
    id = Member(object, id_name());
    labels = TakeLabels(object);
    if (!id_field_.empty() && id.is_null()) return Invalid("it has no field ", Quoted(id_field_));
    if (state_fields_.empty()) {
      object.erase(id_name());
      if (object.empty()) return Invalid("it has no field but the id");
      return IsRequest(object) ? ReadSystemOneRequest(object) : RequestAbout(object);
    }
    Json fields = Json::object();
    for (const std::string& name : state_fields_) {
      if (!object.contains(name)) return Invalid("it has no field ", Quoted(name));
      AppendMember(fields, name, Member(object, name));
    }
    return RequestAbout(fields);
  }

  Json TakeLabels(Json& object) const {
    Json labels = Member(object, "labels");
    if (labels.is_object()) {
      if (!label_fields_.empty()) object.erase("labels");
      return labels;
    }
    labels = Json::object();
    for (const std::string& name : label_fields_) {
      if (!object.contains(name)) continue;
      labels[name] = Member(object, name);
      object.erase(name);
    }
    return labels;
  }

  // A record may well have a field such as "state": "Ohio" among others.
  static bool IsRequest(const Json& object) {
    const auto known = std::ranges::count_if(std::array{"state", "model", "x_options", "labels"},
                                             [&](const char* key) { return object.contains(key); });
    return Member(object, "questions").is_object() ||
           (object.contains("state") && known == std::ssize(object));
  }

  std::vector<std::string> state_fields_;
  std::vector<std::string> label_fields_;
  std::string id_field_;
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
  CANVASS_ASSIGN_OR_RETURN(CsvHeader header, ReadCsvHeader(*file, wanted, options.delimiter));
  auto rows = std::make_unique<CsvRows>(std::move(file), std::move(header), options);
  CANVASS_RETURN_IF_ERROR(rows->CheckColumns());
  return rows;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RowReader>> RowReader::Open(const InputOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(std::unique_ptr<TextFile> file,
                           TextFile::Open(options.path, options.encoding));
  const std::string name = file->name();
  absl::StatusOr<std::unique_ptr<RowReader>> reader = ReaderFor(std::move(file), options);
  CANVASS_RETURN_IF_ERROR(Within(name, reader.status()));
  return reader;
}

}  // namespace canvass
