#include "learn/batch/batch.h"

#include <deque>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/asking.h"
#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/base/progress_bar.h"
#include "common/base/quote.h"
#include "learn/batch/output.h"
#include "learn/batch/results.h"
#include "learn/cases/questions_file.h"
#include "scheduler/dispatch/aliases.h"

namespace canvass {
namespace {

class Batch {
 public:
  // `asked` has the pinned model, and the questions if all rows share them.
  Batch(const BatchOptions& options, Client& client, v1::AnswerRequest asked,
        const ResultTable* table, BatchOutput& output)
      : options_(options),
        client_(client),
        asked_(std::move(asked)),
        table_(table),
        output_(output) {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() { client_.Cancel(); }  // The rows still in progress are waited for next.

  // `row` is the first, which has been read already.
  absl::Status Run(RowReader& rows, std::optional<InputRow> row) {
    const TextFile& file = rows.file();
    ProgressBar progress(file.name(), file.num_lines(), absl::StrCat(file.num_lines(), " lines"));
    for (int64_t done = output_.rows(); done > 0; --done) row = rows.Next();
    while (row || !window_.empty()) {
      if (row && std::ssize(window_) < options_.concurrency) {
        if (window_.empty()) progress.Show(row->line - 1);
        Send(*std::exchange(row, rows.Next()));
        continue;
      }
      const RowResult result = client_.Await(std::move(window_.front()));
      window_.pop_front();
      const absl::Status& status = result.response.status();
      if (!IsRowsOwnFault(result)) return status;
      CANVASS_RETURN_IF_ERROR(output_.Add(
          table_ != nullptr ? table_->Format(result) : FormatJsonResult(result), !status.ok()));
      for (const std::string& field : result.row.ignored) {
        if (ignored_.size() < kMaxIgnoredFields && ignored_.insert(field).second)
          LogIgnoredFields(file.name(), {field});
      }
      if (status.ok()) NoteNearMisses(*result.response);
      if (!status.ok()) {
        progress.Erase();
        Log(file.name(), ", line ", result.row.line, ": ", status.message());
      }
      progress.Show(std::min(result.row.line, file.num_lines() - 1));
    }
    progress.Show(file.num_lines());
    return file.status();
  }

 private:
  void NoteNearMisses(const v1::AnswerResponse& response) {
    for (const v1::Answer& answer : response.answers()) {
      const std::string& miss = answer.calibration().near_miss();
      if (!miss.empty() && near_misses_.insert(miss).second)
        Log("question ", Quoted(answer.id()), " is not calibrated: it resembles ", miss);
    }
  }

  // Or no fault at all. Any other would befall every row.
  bool IsRowsOwnFault(const RowResult& result) const {
    const absl::Status& status = result.response.status();
    if (absl::IsNotFound(status)) return result.row.request->model() != asked_.model();
    return status.ok() || absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status) ||
           absl::IsInternal(status) || absl::IsAborted(status);
  }

  void Send(InputRow row) {
    if (row.request.ok()) {
      v1::AnswerRequest& request = *row.request;
      ShareQuestions(asked_, request);
      if (request.questions().empty() && !request.options().set().empty()) {
        row.request = Invalid("it names a set and has no questions; give --set for the whole file");
        return Send(std::move(row));
      }
      const bool own_choice = !options_.client.server.empty() && client_.model().empty() &&
                              !MeansDefaultModel(request.model());
      if (!own_choice) request.set_model(asked_.model());

      request.mutable_options()->set_priority(v1::PRIORITY_BACKGROUND);
    }
    window_.push_back(std::async(std::launch::async, [this, row = std::move(row)]() mutable {
      auto response = row.request.ok() ? AskPatiently(client_, *row.request) : row.request.status();
      return RowResult{std::move(row), std::move(response)};
    }));
  }

  const BatchOptions& options_;
  Client& client_;
  const v1::AnswerRequest asked_;
  const ResultTable* table_;
  BatchOutput& output_;
  std::set<std::string> ignored_;      // The unknown fields that have been logged.
  std::set<std::string> near_misses_;  // Likewise.
  std::deque<std::future<RowResult>> window_;
};

// Nothing for JSON Lines.
absl::StatusOr<std::optional<ResultTable>> TableFor(const BatchOptions& options,
                                                    const RowReader& rows,
                                                    const v1::AnswerRequest& asked,
                                                    bool calibrated) {
  const std::string& path = options.output_path;
  if (absl::EndsWithIgnoreCase(path, ".xlsx"))
    return Invalid("workbooks cannot be written; name a .csv file, which spreadsheets open");
  const bool tabs = absl::EndsWithIgnoreCase(path, ".tsv");
  const bool table = tabs || absl::EndsWithIgnoreCase(path, ".csv");
  if (asked.questions().empty() && table) return Invalid("CSV needs --questions");
  if (!table) return std::nullopt;
  return ResultTable(asked, rows.id_name(), tabs ? '\t' : ',', calibrated);
}

}  // namespace

absl::Status RunBatch(const BatchOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(
      v1::AnswerRequest asked,
      ReadQuestionsFile(options.input, options.client.server.empty()
                                           ? &options.client.cluster.scheduler.limits
                                           : nullptr));
  if (!options.set.empty()) asked.mutable_options()->set_set(options.set);
  if (options.strict) asked.mutable_options()->set_strict(true);
  // Only a set's questions need the server first. Otherwise the file is checked before a long
  // start.
  Client client;
  if (!options.set.empty()) {
    CANVASS_RETURN_IF_ERROR(client.Open(options.client, asked.model()));
    CANVASS_RETURN_IF_ERROR(AddQuestionsOfSet(client, asked));
  }
  CANVASS_ASSIGN_OR_RETURN(const std::unique_ptr<RowReader> rows, OpenRows(options.input, asked));
  CANVASS_RETURN_IF_ERROR(TableFor(options, *rows, asked, false).status());
  if (options.set.empty()) CANVASS_RETURN_IF_ERROR(client.Open(options.client, asked.model()));
  CANVASS_ASSIGN_OR_RETURN(const v1::Model model, FindAnsweringModel(client, asked));
  CANVASS_ASSIGN_OR_RETURN(const std::optional<ResultTable> table,
                           TableFor(options, *rows, asked, !model.calibration().empty()));
  std::string header = table ? table->header() : "";
  // Without a byte order mark, Excel would not read it as UTF-8.
  if (table && !(rows->file().ascii() && std::ranges::all_of(header, absl::ascii_isascii)))
    header.insert(0, "\xef\xbb\xbf");

  asked.clear_model();
  std::optional<InputRow> first = rows->Next();
  const InputOptions& input = options.input;
  const auto columns_in = [&](const std::string& encoding) {
    return absl::StrCat(absl::StrJoin(input.state_columns, ","), "|", input.id_column, "|",
                        encoding, "|", std::string(1, input.delimiter.value_or(' ')));
  };
  BatchOutput::Sources sources = {
      {"input", rows->file().digest()},
      {"model", Identity(model)},
      {"prompt format", absl::StrCat(model.prompt_version())},
      {"questions", Sha256(asked.SerializeAsString())},
      {"columns", columns_in(input.encoding)},
      {"label columns", rows->left_out()},
      {"quoting", input.quoting == Quoting::kAuto ? "" : absl::StrCat(input.quoting)}};
  const auto upgrade = [&](int version, BatchOutput::Sources& stored) {
    // Version 1 knew one prompt format, and up to version 2 the encoding could be left to a guess.
    if (version == 1) stored["prompt format"] = "1";
    if (version == 1 && stored["model"] == Identity(AsInVersion1(model)))
      stored["model"] = Identity(model);
    if (version <= 2 && stored["columns"] == columns_in(""))
      stored["columns"] = columns_in(input.encoding);
  };
  CANVASS_ASSIGN_OR_RETURN(
      BatchOutput output,
      BatchOutput::Open(options.output_path, std::move(sources), upgrade, header));
  asked.set_model(PinnedName(model));
  if (absl::Status status = Batch(options, client, asked, table ? &*table : nullptr, output)
                                .Run(*rows, std::move(first));
      !status.ok()) {
    if (output.resumable() && output.Save().ok())
      Log(output.rows(), " rows are in ", PartialPath(options.output_path),
          "; the same command will do the rest");
    return status;
  }
  CANVASS_RETURN_IF_ERROR(output.Finish());
  if (output.failed_rows() > 0)
    return Invalid(output.failed_rows(), " of ", output.rows(),
                   " rows failed; the others are answered");
  Log("answered ", output.rows(), " rows");
  return absl::OkStatus();
}

}  // namespace canvass
