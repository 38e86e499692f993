// OpenAI's format for POST /v1/decisions.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "canvass/v1/canvass.pb.h"
#include "common/base/json.h"

namespace canvass {

struct OpenAiDecision {
  // Checks the JSON's shape; messages.h checks the rest.
  static absl::StatusOr<OpenAiDecision> Parse(std::string_view text);

  // One line of JSON, once `response` answers `request`.
  std::string Format() const;

  v1::AnswerRequest request;
  v1::AnswerResponse response;
  Json questions;  // As they were sent. The reply repeats their names, values and labels.
};

}  // namespace canvass
