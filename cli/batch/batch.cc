#include "cli/batch/batch.h"

#include <csignal>
#include <deque>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "cli/batch/output.h"
#include "cli/batch/results.h"
#include "common/digest.h"
#include "common/log.h"
#include "common/progress_bar.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/system_one.h"
#include "scheduler/dispatch/aliases.h"

namespace canvass {
namespace {

// How long a server may be away before the batch stops, to be resumed later.
constexpr auto kOutagePatience = std::chrono::minutes(2);

// The file is a request, whose state is ignored, or just the object of its questions.
absl::StatusOr<v1::AnswerRequest> ParseQuestionsFile(TextFile& file, const BatchOptions& options) {
  std::string text;
  while (const std::optional<Line> line = file.Next()) text += line->text + "\n";
  CANVASS_RETURN_IF_ERROR(file.status());
  CANVASS_ASSIGN_OR_RETURN(const Json json, ParseSystemOneJson(text));
  const Json& questions = Member(json, "questions");
  const bool whole = !questions.is_null() && !Member(questions, "type").is_string();
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest asked,
                           ReadSystemOneRequest(whole ? json : Json{{"questions", json}}));
  asked.clear_state();
  if (options.client.server.empty() || asked.questions().empty())
    CANVASS_RETURN_IF_ERROR(ReadQuestions(asked.questions(), options.client.limits).status());
  return asked;
}

absl::StatusOr<v1::AnswerRequest> ReadQuestionsFile(const BatchOptions& options) {
  if (options.questions_path.empty()) return v1::AnswerRequest();
  CANVASS_ASSIGN_OR_RETURN(const std::unique_ptr<TextFile> file,
                           TextFile::Open(options.questions_path, ""));
  absl::StatusOr<v1::AnswerRequest> asked = ParseQuestionsFile(*file, options);
  CANVASS_RETURN_IF_ERROR(Within(file->name(), asked.status()));
  return asked;
}

// Has the server check the questions, and returns the model that will answer.
absl::StatusOr<v1::Model> FindAnsweringModel(Client& client, v1::AnswerRequest asked) {
  asked.set_model(client.model());
  asked.mutable_state()->set_text("");
  CANVASS_ASSIGN_OR_RETURN(const v1::CountTokensResponse count,
                           client.CallAndWait(&v1::Canvass::Stub::CountTokens, asked));
  if (count.longest_prompt_tokens() > count.max_tokens() ||
      count.input_tokens() > count.max_request_tokens()) {
    return Invalid("the questions are too long even with no state: ", count.input_tokens(),
                   " tokens, ", count.longest_prompt_tokens(), " of them in one; the limits are ",
                   count.max_request_tokens(), " and ", count.max_tokens());
  }
  CANVASS_ASSIGN_OR_RETURN(
      const v1::ListModelsResponse listed,
      client.CallAndWait(&v1::Canvass::Stub::ListModels, v1::ListModelsRequest()));
  for (const v1::Model& model : listed.models()) {
    if (model.name() == count.model() && model.revision() == count.revision()) return model;
  }
  return absl::UnavailableError(count.model() + " is no longer served");
}

// Waits out overload for ever, and an outage for a while.
absl::StatusOr<v1::AnswerResponse> AskPatiently(Client& client, const v1::AnswerRequest& request) {
  Clock::time_point last_heard = Clock::now();
  while (true) {
    absl::StatusOr<v1::AnswerResponse> response = client.Call(&v1::Canvass::Stub::Answer, request);
    const int hint_ms = RetryAfterMs(response.status());
    if (hint_ms > 0) last_heard = Clock::now();
    if (hint_ms == 0 &&
        (!absl::IsUnavailable(response.status()) || Clock::now() > last_heard + kOutagePatience))
      return response;
    const auto until = Clock::now() + std::chrono::milliseconds(hint_ms > 0 ? hint_ms : 500);
    while (Clock::now() < until && !client.cancelled())
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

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

  absl::Status Run(RowReader& rows) {
    const TextFile& file = rows.file();
    ProgressBar progress(file.name(), file.num_lines(), absl::StrCat(file.num_lines(), " lines"));
    for (int64_t done = output_.rows(); done > 0; --done) rows.Next();
    for (std::optional<InputRow> row = rows.Next(); row || !window_.empty();) {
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
      if (!asked_.questions().empty()) *request.mutable_questions() = asked_.questions();
      const bool own_choice = !options_.client.server.empty() && client_.model().empty() &&
                              !MeansDefaultModel(request.model());
      if (!own_choice) request.set_model(asked_.model());
      request.mutable_options()->MergeFrom(asked_.options());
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
  std::deque<std::future<RowResult>> window_;
};

// Nothing for JSON Lines.
absl::StatusOr<std::optional<ResultTable>> TableFor(const BatchOptions& options,
                                                    const RowReader& rows,
                                                    const v1::AnswerRequest& asked) {
  const std::string& path = options.output_path;
  for (const std::string& source : {options.input.path, options.questions_path}) {
    if (std::error_code error; std::filesystem::equivalent(source, path, error))
      return Invalid("the output would overwrite ", source);
  }
  if (absl::EndsWithIgnoreCase(path, ".xlsx"))
    return Invalid("workbooks cannot be written; name a .csv file, which spreadsheets open");
  const bool tabs = absl::EndsWithIgnoreCase(path, ".tsv");
  const bool table = tabs || absl::EndsWithIgnoreCase(path, ".csv");
  if (options.questions_path.empty() && (table || rows.is_csv()))
    return Invalid("CSV needs --questions");
  if (!table) return std::nullopt;
  return ResultTable(asked, rows.id_name(), tabs ? '\t' : ',');
}

}  // namespace

absl::Status RunBatch(const BatchOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest asked, ReadQuestionsFile(options));
  CANVASS_ASSIGN_OR_RETURN(const std::unique_ptr<RowReader> rows, RowReader::Open(options.input));
  CANVASS_ASSIGN_OR_RETURN(const std::optional<ResultTable> table, TableFor(options, *rows, asked));
  std::string header = table ? table->header() : "";
  // Without a byte order mark, Excel would not read it as UTF-8.
  if (table && !(rows->file().ascii() && std::ranges::all_of(header, absl::ascii_isascii)))
    header.insert(0, "\xef\xbb\xbf");

  Client client;
  CANVASS_RETURN_IF_ERROR(client.Open(options.client, asked.model()));
  CANVASS_ASSIGN_OR_RETURN(const v1::Model model, FindAnsweringModel(client, asked));
  asked.clear_model();
  const InputOptions& input = options.input;
  BatchOutput::Sources sources = {
      {"input", rows->file().digest()},
      {"model", absl::StrCat(model.name(), " ", model.revision(), " ", model.dtype())},
      {"questions", Sha256(asked.SerializeAsString())},
      {"columns",
       absl::StrCat(absl::StrJoin(input.state_columns, ","), "|", input.id_column, "|",
                    input.encoding, "|", std::string(1, input.delimiter.value_or(' ')))}};
  CANVASS_ASSIGN_OR_RETURN(BatchOutput output,
                           BatchOutput::Open(options.output_path, std::move(sources), header));
  // So that no roll-out or change of alias mixes two revisions in one file.
  asked.set_model(model.name().ends_with("@" + model.revision())
                      ? model.name()
                      : model.name() + "@" + model.revision());

  std::signal(SIGPIPE,
              SIG_IGN);  // A closed pipe is then an error, and the processes are stopped in order.
  if (absl::Status status =
          Batch(options, client, asked, table ? &*table : nullptr, output).Run(*rows);
      !status.ok()) {
    if (output.resumable() && output.Save().ok())
      Log(output.rows(), " rows are done; the same command will do the rest");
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
