#include "learn/replies/readings.h"

#include <deque>
#include <functional>
#include <future>
#include <numeric>

#include "absl/strings/match.h"
#include "client/asking.h"
#include "common/base/digest.h"
#include "common/base/program.h"
#include "common/base/progress_bar.h"
#include "common/hub/revision.h"
#include "learn/cases/problems.h"
#include "learn/replies/http_client.h"
#include "learn/replies/reply_store.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/multi.h"
#include "scheduler/dispatch/aliases.h"

namespace canvass {
namespace {

using Asker = std::function<absl::StatusOr<v1::AnswerResponse>(const v1::AnswerRequest&)>;
using Finder = std::function<std::optional<v1::AnswerResponse>(const v1::AnswerRequest&)>;

CaseReading ReadingOf(const LabelledCase& labelled, size_t index, const v1::Answer& answer) {
  CaseReading reading{
      {{answer.score().probabilities().begin(), answer.score().probabilities().end()}},
      &labelled,
      index,
      {answer.hidden_state().begin(), answer.hidden_state().end()},
      {answer.question_state().begin(), answer.question_state().end()},
      answer.question_tokens()};
  std::vector<double>& probabilities = reading.probabilities;
  if (answer.has_yes_no())
    probabilities = {answer.yes_no().probability(), 1 - answer.yes_no().probability()};
  for (const v1::OptionProbability& option : answer.choice().probabilities())
    probabilities.push_back(option.probability());
  const double total = std::accumulate(probabilities.begin(), probabilities.end(), 0.0);
  for (double& probability : probabilities) probability /= total;
  if (answer.has_label_mass()) reading.label_mass = answer.label_mass();
  if (answer.has_disagreement()) reading.disagreement = answer.disagreement();
  const v1::AnswerCalibration& said = answer.calibration();
  if (said.has_abstain()) reading.abstain = said.abstain();
  if (said.has_threshold()) reading.meets_threshold = said.meets_threshold();
  reading.unfamiliar = said.reason() == "unfamiliar";
  reading.probed = said.method() == "probe";
  const auto& set = said.prediction_set();
  for (size_t outcome = 0; outcome < probabilities.size(); ++outcome) {
    if (std::ranges::count(set, reading.question().NameOf(outcome)) > 0)
      reading.prediction_set.push_back(outcome);
  }
  return reading;
}

void AddReadings(const LabelledCase& labelled, const v1::AnswerResponse& response,
                 Readings& readings) {
  const std::vector<const v1::Answer*> answers = SplitLabels(response);
  for (size_t i = 0; i < answers.size(); ++i)
    readings.answers.push_back(ReadingOf(labelled, i, *answers[i]));
  for (const v1::MeanState& mean : response.mean_states()) {
    StateReading& state = readings.states[&labelled];
    state.means.emplace_back(mean.values().begin(), mean.values().end());
    state.state_tokens = mean.tokens();
    state.computed_tokens = response.usage().input_tokens() - response.trace().cached_tokens();
  }
}

Binding BindingFor(const v1::Model& model, const v1::Options& options) {
  Binding binding =
      Binding::Of(BaseName(model.name(), model.adapter()), model.revision(), model.dtype(),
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

// Replies that were kept in version 1 have no revision, or spell it another way, and their model's
// name has no adapter in it.
bool SameModel(const v1::AnswerResponse& one, const v1::AnswerResponse& other) {
  const bool unknown = one.revision().empty() || other.revision().empty();
  if (one.model() != other.model() && (unknown || !absl::StrContains(one.revision(), '+')))
    return false;
  return unknown || NamesRevision(one.revision(), other.revision()) ||
         NamesRevision(other.revision(), one.revision());
}

absl::Status AskAll(const ReadingOptions& options, std::span<const LabelledCase> cases,
                    Client& client, const Asker& ask, Readings& readings) {
  Problems refusals;
  std::optional<v1::AnswerResponse> first;
  readings.cases = static_cast<int>(cases.size());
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
      refusals.Add(cases[done].line, response.status().message());
      ++readings.refused_cases;
      continue;
    }
    if (response.ok() && !first) first = *response;
    if (!response.ok() || !SameModel(*first, *response)) {
      client.Cancel();
      CANVASS_RETURN_IF_ERROR(response.status());
      return absl::FailedPreconditionError(
          absl::StrCat("line ", cases[done].line,
                       " was answered by another model or revision than the lines before it"));
    }
    AddReadings(cases[done], *response, readings);
    progress.Show(static_cast<int64_t>(done) + 1);
  }
  readings.refusals = Within(absl::StrCat(readings.refused_cases, " of ", cases.size(),
                                          " cases were refused and are left out"),
                             refusals.Report(options.cases.input.path));
  return readings.answers.empty() ? readings.refusals : absl::OkStatus();
}

bool SameAnswers(const LabelledCase& labelled, const v1::AnswerResponse& kept,
                 const v1::AnswerResponse& fresh) {
  constexpr double kTolerance = 0.02;  // Some servers round to two decimals.
  if (!SameModel(kept, fresh)) return false;
  const auto near = [](double one, double other) { return std::abs(one - other) <= kTolerance; };
  Readings before, now;
  AddReadings(labelled, kept, before);
  AddReadings(labelled, fresh, now);
  return std::ranges::equal(before.answers, now.answers, [&](const auto& one, const auto& other) {
    return std::ranges::equal(one.probabilities, other.probabilities, near);
  });
}

// A URL does not say what stands behind it, so a few of the kept replies are asked for again.
absl::Status CheckKeptReplies(const ReadingOptions& options, std::span<const LabelledCase> cases,
                              const Finder& find, const Asker& send) {
  constexpr int kChecks = 3;
  int checked = 0;
  for (const LabelledCase& labelled : cases) {
    const std::optional<v1::AnswerResponse> kept = find(labelled.request);
    if (!kept) continue;
    CANVASS_ASSIGN_OR_RETURN(const v1::AnswerResponse fresh, send(labelled.request));
    if (!SameAnswers(labelled, *kept, fresh)) {
      return absl::FailedPreconditionError(absl::StrCat(
          options.url, " no longer answers line ", labelled.line, " as ", options.replies_path,
          " has it, so its model has changed; delete that file, or name another"));
    }
    if (++checked == kChecks) break;
  }
  return absl::OkStatus();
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
    readings.resumable_percent = model.resumable_depth_percent();
    name = PinnedName(model);
    identity = absl::StrCat(Identity(model), " ", readings.binding.prompt_version);
    earlier = AsInVersion1(model);
    send = [&](const v1::AnswerRequest& request) { return AskPatiently(client, request); };
  } else {
    StopDescriptor();
    CANVASS_ASSIGN_OR_RETURN(const SystemOneClient http,
                             SystemOneClient::Create(options.url, options.client.connection));
    readings.binding.model = name = options.client.cluster.worker.model.empty()
                                        ? std::string(kDefaultAlias)
                                        : options.client.cluster.worker.model;
    send = [http](const v1::AnswerRequest& request) { return http.Ask(request); };
  }

  const auto complete = [&](v1::AnswerRequest request) {
    request.set_model(name);
    request.mutable_options()->MergeFrom(extra);
    request.mutable_options()->set_priority(v1::PRIORITY_BACKGROUND);
    return request;
  };
  const Finder find = [&](const v1::AnswerRequest& own) {
    const v1::AnswerRequest request = complete(own);
    std::optional<v1::AnswerResponse> kept = store.Find(ReplyKey(identity, request, name));
    if (!kept && earlier && readings.binding.prompt_version == 1)
      kept = store.Find(ReplyKey(Identity(*earlier) + " 1", request, PinnedName(*earlier)));
    return kept && kept->answers_size() == request.questions_size() ? kept : std::nullopt;
  };
  const Asker ask_anew = [&](const v1::AnswerRequest& own) { return send(complete(own)); };
  const Asker ask = [&](const v1::AnswerRequest& own) -> absl::StatusOr<v1::AnswerResponse> {
    if (std::optional<v1::AnswerResponse> kept = find(own)) return *std::move(kept);
    CANVASS_ASSIGN_OR_RETURN(v1::AnswerResponse response, ask_anew(own));
    CANVASS_RETURN_IF_ERROR(store.Add(ReplyKey(identity, complete(own), name), response));
    return response;
  };
  if (!options.url.empty())
    CANVASS_RETURN_IF_ERROR(CheckKeptReplies(options, cases, find, ask_anew));
  CANVASS_RETURN_IF_ERROR(AskAll(options, cases, client, ask, readings));
  return readings;
}

}  // namespace canvass
