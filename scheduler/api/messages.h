// Between the public messages and the scheduler's own types.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "canvass/v1/canvass.pb.h"
#include "common/config/settings.h"
#include "common/cost/choice.h"
#include "common/model/diffusion.h"
#include "scheduler/api/fields.h"
#include "scheduler/prompt/content.h"
#include "scheduler/prompt/question.h"

namespace canvass {

inline constexpr size_t kMaxSchemaBytes = 256 << 10;

inline constexpr int kMaxLevels = 10;
inline constexpr int kMaxMeanDepths = 8;

// These check what they read and turn its content into text. INVALID_ARGUMENT names what is wrong
// and where.
// `style` is the prompt format's. A multi question gives one question for each label.
absl::StatusOr<std::string> ReadState(const v1::Content& state, const JsonStyle& style = {});
absl::StatusOr<std::vector<Question>> ReadQuestions(
    const google::protobuf::RepeatedPtrField<v1::Question>& messages, const RequestLimits& limits);
absl::StatusOr<StrategyConstraints> ReadOptions(const v1::Options& options);
// For options that ReadOptions() has accepted. Refuses those that this model cannot honour.
absl::StatusOr<Denoising> ReadDenoising(const v1::Options& options, const Diffusion& model);
// What can be checked without the model.
absl::Status CheckGenerateRequest(const v1::GenerateRequest& request);

// `probabilities` has one entry for each of the question's outcomes.
v1::Answer WriteAnswer(const Question& question, std::span<const double> probabilities);

v1::Consistency ConsistencyNumber(Consistency consistency);

v1::Layout LayoutNumber(Layout layout);
// `otherwise` stands for a layout that is unspecified.
Layout LayoutOr(v1::Layout layout, Layout otherwise);

}  // namespace canvass
