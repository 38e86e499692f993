// What the states of one call have in common.
#pragma once

#include "canvass/v1/canvass.pb.h"
#include "common/base/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/decision/calibrator.h"
#include "scheduler/prompt/prompter.h"
#include "scheduler/service/front_door.h"

namespace canvass {

struct CheckedQuestions {
  struct State {
    std::string text;
    bool blank = false;  // Only a set's states are called so.
  };

  std::shared_ptr<Call> call;
  std::shared_ptr<const ServedModel> model;
  const Prompter& prompter;
  std::vector<Question> questions;
  StrategyConstraints constraints;
  Denoising denoising;
  const v1::Options& options;
  Calibrator calibrator;
  int64_t reading_bytes;  // For each state.
  int max_request_tokens;

  // As the model is to read it.
  absl::StatusOr<State> Fit(const v1::Content& state) const {
    std::optional<v1::Content> fitted;
    if (calibrator.set() != nullptr) {
      CANVASS_ASSIGN_OR_RETURN(fitted, calibrator.FitState(state));
    }
    CANVASS_ASSIGN_OR_RETURN(std::string text,
                             ReadState(fitted ? *fitted : state, prompter.format().state_style));
    return State{std::move(text), fitted && IsBlank(*fitted)};
  }

  Prompter::Limits limits() const {
    return {model->max_tokens(), max_request_tokens, call->caller.cancelled};
  }
};

}  // namespace canvass
