// What the public methods do, whichever protocol they come by.
#pragma once

#include <functional>

#include "canvass/v1/canvass.pb.h"
#include "scheduler/dispatch/dispatcher.h"
#include "scheduler/service/catalog.h"
#include "scheduler/service/state_job.h"

namespace canvass {

inline constexpr int kMaxBatchStates = 1024;
inline constexpr int kMaxBatchProbabilities = 1 << 20;  // In one reply.
inline constexpr int kMaxHiddenStates = 1024;

// It is thread-safe. The methods are described in canvass.proto. Those that need a worker return
// once the work is sent, and hold the call until `response` is filled in. The request and the
// response must live as long as the call.
class Answerer {
 public:
  // All must outlive the answerer.
  Answerer(const WorkerPool& pool, Dispatcher& dispatcher, const Aliases& aliases,
           const QuestionSetFiles& sets, SchedulerMetrics& metrics, const RequestLimits& limits)
      : pool_(pool),
        dispatcher_(dispatcher),
        catalog_(pool, aliases, sets),
        metrics_(metrics),
        limits_(limits) {}

  absl::Status Answer(Call& call, const v1::AnswerRequest& request, v1::AnswerResponse& response,
                      const Emit& emit = nullptr);
  absl::Status AnswerBatch(Call& call, const v1::AnswerBatchRequest& request,
                           v1::AnswerBatchResponse& response);
  absl::Status Generate(Call& call, const v1::GenerateRequest& request,
                        v1::GenerateResponse& response, const Emit& emit = nullptr);
  absl::Status CountTokens(Call& call, const v1::AnswerRequest& request,
                           v1::CountTokensResponse& response) const;
  absl::Status ShowPrompts(Call& call, const v1::AnswerRequest& request,
                           v1::ShowPromptsResponse& response) const;
  absl::Status GetProfiles(Call& call, const v1::GetProfilesRequest& request,
                           v1::GetProfilesResponse& response) const;
  absl::Status ListModels(Call& call, const v1::ListModelsRequest& request,
                          v1::ListModelsResponse& response) const;

  // If the request names a set and has no questions, gives it those of the set.
  absl::Status AddQuestionsOfSet(const Call& call, v1::AnswerRequest& request) const;

 private:
  struct BatchFeed;
  class GenerateJob;

  // Notes where and when the work ran, for the log.
  static void NoteTimings(const v1::Usage& usage, const v1::Trace& trace, Call& call);
  // Starts the batch's next state that is valid, and another whenever that is done.
  absl::Status Feed(const std::shared_ptr<BatchFeed>& batch, Dispatcher::Refusal refusal);

  template <typename Request>
  absl::StatusOr<std::shared_ptr<const CheckedQuestions>> Check(Call& call, const Request& request,
                                                                bool needs_questions = true) const;

  const WorkerPool& pool_;
  Dispatcher& dispatcher_;
  const Catalog catalog_;
  SchedulerMetrics& metrics_;
  const RequestLimits& limits_;
};

}  // namespace canvass
