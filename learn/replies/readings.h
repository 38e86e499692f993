// Has a model answer labelled cases.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "client/client.h"
#include "learn/cases/cases.h"
#include "scheduler/decision/calibration.h"

namespace canvass {

struct ReadingOptions {
  CaseOptions cases;
  int concurrency = 16;
  std::string replies_path;  // Empty for none.
  std::string url;           // Of a System One server, to use instead of `client`.
  ClientOptions client;

  // A running server applies limits of its own.
  RequestLimits Limits() const {
    return client.server.empty() && url.empty() ? client.cluster.scheduler.limits
                                                : RequestLimits{.max_options = 1 << 30};
  }
};

// The answer to one labelled question. It refers to its case.
struct CaseReading : Decision {
  const LabelledCase* labelled;
  size_t index;  // Of the question.
  std::vector<float> hidden, question_state;
  int question_tokens = 0;
  std::optional<double> label_mass, disagreement;

  const Question& question() const { return labelled->questions[index]; }
  size_t label() const { return labelled->labels[index]; }
};

// What probes need of one case.
struct StateReading {
  std::vector<std::vector<float>> means;  // One for each depth that was asked for.
  int state_tokens = 0;
  int computed_tokens = 0;  // Of the full reading.
};

struct Readings {
  Binding binding;  // Over HTTP, only the model's name.
  std::vector<CaseReading> answers;
  std::map<const LabelledCase*, StateReading> states;
  int resumable_percent = 0;  // As in v1::Model.
  int cases = 0;
  int refused_cases = 0;
  absl::Status refusals;  // Lists those, if there are any.
};

// `extra` is merged into each request's options. A case that the server refuses is left out, and
// the command must end with `refusals`. If `calibration` is set, it must fit the model.
absl::StatusOr<Readings> ReadAnswers(const ReadingOptions& options,
                                     std::span<const LabelledCase> cases, const v1::Options& extra,
                                     const Calibration* calibration = nullptr);

}  // namespace canvass
