#include "cli/labelled/readings.h"

#include <deque>
#include <functional>
#include <future>
#include <numeric>

#include "cli/batch/asking.h"
#include "cli/labelled/http_client.h"
#include "cli/labelled/reply_store.h"
#include "common/digest.h"
#include "common/program.h"
#include "common/progress_bar.h"
#include "scheduler/api/messages.h"
#include "scheduler/dispatch/aliases.h"

namespace canvass {
namespace {

using Asker = std::function<absl::StatusOr<v1::AnswerResponse>(const v1::AnswerRequest&)>;

CaseReading ReadingOf(const LabelledCase& labelled, size_t index, const v1::Answer& answer) {
  CaseReading reading{
      &labelled,
      index,
      {answer.score().probabilities().begin(), answer.score().probabilities().end()},
      {answer.hidden_state().begin(), answer.hidden_state().end()}};
  std::vector<double>& probabilities = reading.probabilities;
  if (answer.has_yes_no())
    probabilities = {answer.yes_no().probability(), 1 - answer.yes_no().probability()};
  for (const v1::OptionProbability& option : answer.choice().probabilities())
    probabilities.push_back(option.probability());
  const double total = std::accumulate(probabilities.begin(), probabilities.end(), 0.0);
  for (double& probability : probabilities) probability /= total;
  if (answer.has_label_mass()) reading.label_mass = answer.label_mass();
  if (answer.has_disagreement()) reading.disagreement = answer.disagreement();
  const auto& set = answer.calibration().prediction_set();
  for (size_t outcome = 0; outcome < probabilities.size(); ++outcome) {
    if (std::ranges::count(set, reading.question().NameOf(outcome)) > 0)
      reading.prediction_set.push_back(outcome);
  }
  return reading;
}

Binding BindingFor(const v1::Model& model, const v1::Options& options) {
  Binding binding =
      Binding::Of(model.name(), model.revision(), model.dtype(),
                  options.prompt_version() > 0 ? options.prompt_version() : model.prompt_version());
  binding.layout = LayoutOr(options.layout(), LayoutOr(model.layout(), Layout::kAuto));
  binding.rotations =
      std::max(1, options.rotations() > 0 ? options.rotations() : model.rotations());
  return binding;
}

// `identity` tells the prompt format, however the request came to be read in it.
std::string ReplyKey(const std::string& identity, v1::AnswerRequest request,
                     const std::string& model) {
  request.set_model(model);
  request.mutable_options()->clear_prompt_version();
  return Sha256(identity + request.SerializeAsString());
}

absl::Status AskAll(const ReadingOptions& options, std::span<const LabelledCase> cases,
                    Client& client, const Asker& ask, std::vector<CaseReading>& answers) {
  ProgressBar progress(options.cases.input.path, std::ssize(cases),
                       absl::StrCat(cases.size(), " cases"));
  progress.Show(0);
  std::deque<std::future<absl::StatusOr<v1::AnswerResponse>>> window;
  for (size_t done = 0; done < cases.size(); ++done) {
    while (done + window.size() < cases.size() && std::ssize(window) < options.concurrency)
      window.push_back(
          std::async(std::launch::async, ask, std::cref(cases[done + window.size()].request)));
    const absl::StatusOr<v1::AnswerResponse> response = client.Await(std::move(window.front()));
    window.pop_front();
    if (absl::IsInvalidArgument(response.status())) {
      progress.Erase();
      Log(options.cases.input.path, ", line ", cases[done].line,
          " is left out: ", response.status().message());
    } else if (!response.ok()) {
      client.Cancel();
      return response.status();
    }
    for (int i = 0; response.ok() && i < response->answers_size(); ++i)
      answers.push_back(ReadingOf(cases[done], i, response->answers(i)));
    progress.Show(static_cast<int64_t>(done) + 1);
  }
  return answers.empty() ? Invalid("no case was answered") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Readings> ReadAnswers(const ReadingOptions& options,
                                     std::span<const LabelledCase> cases, const v1::Options& extra,
                                     const Calibration* calibration) {
  ReplyStore store;
  if (!options.replies_path.empty()) CANVASS_RETURN_IF_ERROR(store.Open(options.replies_path));
  Readings readings;
  Client client;
  Asker send;
  std::string name;
  std::string identity = options.url;
  std::optional<v1::Model> earlier;  // The model as version 1 of the replies names it.
  if (options.url.empty()) {
    CANVASS_RETURN_IF_ERROR(client.Open(options.client));
    CANVASS_ASSIGN_OR_RETURN(const v1::Model model, FindAnsweringModel(client, {}));
    v1::Options first = cases[0].request.options();
    first.MergeFrom(extra);
    readings.binding = BindingFor(model, first);
    if (calibration != nullptr)
      CANVASS_RETURN_IF_ERROR(Within("--calibration", calibration->CheckFits(readings.binding)));
    name = PinnedName(model);
    identity = absl::StrCat(Identity(model), " ", readings.binding.prompt_version);
    earlier = AsInVersion1(model);
    send = [&](const v1::AnswerRequest& request) { return AskPatiently(client, request); };
  } else {
    StopDescriptor();
    CANVASS_ASSIGN_OR_RETURN(const SystemOneClient http,
                             SystemOneClient::Create(options.url, options.client.connection));
    readings.binding.model = name =
        options.client.model.empty() ? std::string(kDefaultAlias) : options.client.model;
    send = [http](const v1::AnswerRequest& request) { return http.Ask(request); };
  }

  const Asker ask = [&](v1::AnswerRequest request) -> absl::StatusOr<v1::AnswerResponse> {
    request.set_model(name);
    request.mutable_options()->MergeFrom(extra);
    request.mutable_options()->set_priority(v1::PRIORITY_BACKGROUND);
    const std::string key = ReplyKey(identity, request, name);
    std::optional<v1::AnswerResponse> kept = store.Find(key);
    if (!kept && earlier && readings.binding.prompt_version == 1)
      kept = store.Find(ReplyKey(Identity(*earlier) + " 1", request, PinnedName(*earlier)));
    if (kept) return *std::move(kept);
    CANVASS_ASSIGN_OR_RETURN(v1::AnswerResponse response, send(request));
    CANVASS_RETURN_IF_ERROR(store.Add(key, response));
    return response;
  };
  CANVASS_RETURN_IF_ERROR(AskAll(options, cases, client, ask, readings.answers));
  return readings;
}

}  // namespace canvass
