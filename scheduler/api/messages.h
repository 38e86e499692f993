// Between the public messages and the scheduler's own types.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "canvass/v1/canvass.pb.h"
#include "scheduler/prompt/question.h"

namespace canvass {

inline constexpr int kMaxLevels = 10;

// Checks a request and turns its content into text. INVALID_ARGUMENT names what is wrong and where.
absl::StatusOr<Questionnaire> ReadRequest(const v1::AnswerRequest& request, int max_options);

// `probabilities` has one entry for each of the question's outcomes.
v1::Answer WriteAnswer(const Question& question, std::span<const double> probabilities);

// Whether a request's `model` stands for the default: it is empty, or a System One name such as
// "jev-latest".
inline bool MeansDefaultModel(std::string_view name) {
  return name.empty() || name.starts_with("jev-");
}

// "fork_kv" for STRATEGY_FORK_KV and so on; "auto" for STRATEGY_UNSPECIFIED.
std::string StrategyName(v1::Strategy strategy);
std::optional<v1::Strategy> StrategyNamed(std::string_view name);

}  // namespace canvass
