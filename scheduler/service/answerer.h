// What the public methods do, whichever protocol they come by.
#pragma once

#include <functional>

#include "canvass/v1/canvass.pb.h"
#include "common/log.h"
#include "scheduler/dispatch/aliases.h"
#include "scheduler/dispatch/dispatcher.h"
#include "scheduler/service/calibrator.h"
#include "scheduler/service/metrics.h"

namespace canvass {

inline constexpr int kMaxBatchStates = 1024;
inline constexpr int kMaxBatchProbabilities = 1 << 20;  // In one reply.
inline constexpr int kMaxHiddenStates = 1024;

// One call that has been let in.
struct Call {
  Caller caller;
  LogFields notes;  // For its line in the log.
};

// Thread-safe. The methods block, and are described in canvass.proto.
class Answerer {
 public:
  using Emit = std::function<void(const v1::AnswerResponse&)>;

  // All must outlive the answerer.
  Answerer(const WorkerPool& pool, Dispatcher& dispatcher, const Aliases& aliases,
           const CalibrationFile& calibration, SchedulerMetrics& metrics,
           const RequestLimits& limits)
      : pool_(pool),
        dispatcher_(dispatcher),
        aliases_(aliases),
        calibration_(calibration),
        metrics_(metrics),
        limits_(limits) {}

  // If `emit` is set, it is given the answers that are ready early, and `response` gets the rest.
  absl::Status Answer(Call& call, const v1::AnswerRequest& request, v1::AnswerResponse& response,
                      const Emit& emit = nullptr);
  absl::Status AnswerBatch(Call& call, const v1::AnswerBatchRequest& request,
                           v1::AnswerBatchResponse& response);
  // Likewise `emit` is given the text and tokens that are ready early.
  absl::Status Generate(Call& call, const v1::GenerateRequest& request,
                        v1::GenerateResponse& response,
                        const std::function<void(const v1::GenerateResponse&)>& emit = nullptr);
  absl::Status CountTokens(Call& call, const v1::AnswerRequest& request,
                           v1::CountTokensResponse& response) const;
  absl::Status ShowPrompts(Call& call, const v1::AnswerRequest& request,
                           v1::ShowPromptsResponse& response) const;
  absl::Status GetProfiles(const v1::GetProfilesRequest& request,
                           v1::GetProfilesResponse& response) const;
  void ListModels(v1::ListModelsResponse& response) const;

 private:
  struct Inquiry;
  class Task;

  absl::StatusOr<std::shared_ptr<const ServedModel>> FindModel(const std::string& name) const;
  template <typename Request>
  absl::StatusOr<Inquiry> Inquire(Call& call, const Request& request,
                                  bool needs_questions = true) const;

  const WorkerPool& pool_;
  Dispatcher& dispatcher_;
  const Aliases& aliases_;
  const CalibrationFile& calibration_;
  SchedulerMetrics& metrics_;
  const RequestLimits& limits_;
};

}  // namespace canvass
