// One state on its way to its answers.
#pragma once

#include <functional>

#include "scheduler/service/probing.h"

namespace canvass {

// If one is given, it gets what is ready early, and the response gets the rest. It must not block.
using Emit = std::function<void(const google::protobuf::Message&)>;

// Fills in where and when the work ran.
void WriteTimings(const Dispatcher::Outcome& outcome, const Caller& caller, v1::Trace& trace);

// If the set has probes, they answer what they can. The other questions are then read in full. The
// dispatcher keeps the job until it is done, and one thread at a time works on it.
class StateJob : public std::enable_shared_from_this<StateJob> {
 public:
  using Then = std::function<absl::Status(const absl::Status&)>;

  // The references must outlive the job.
  StateJob(Dispatcher& dispatcher, SchedulerMetrics& metrics,
           std::shared_ptr<const CheckedQuestions> asked, v1::AnswerResponse& response, Emit emit);

  // Every question is written, so that a state is refused alike whatever the probes make of it.
  absl::Status WritePrompt(const v1::Content& state);
  // The memory that it holds after that.
  int64_t bytes() const;

  // Unless the work is refused, `then` runs on the pool with its outcome, once the response is
  // whole.
  absl::Status Send(Dispatcher::Refusal refusal, Then then);

 private:
  absl::Status WriteQuestions(std::span<const Question> questions);
  absl::Status SubmitNext(Dispatcher::Refusal refusal);
  // `step` runs on the pool if the work succeeds, and otherwise `then_` does.
  absl::Status Submit(const Work& work, Dispatcher::Refusal refusal,
                      absl::Status (StateJob::*step)(const Dispatcher::Outcome&));
  absl::Status AfterProbe(const Dispatcher::Outcome& outcome);
  absl::Status AfterReading(const Dispatcher::Outcome& outcome);
  // Keeps only the questions that have no answer yet in the full reading.
  absl::Status Escalate();
  void TakeReadouts(const wire::RunResponse& reply, const Attempt& attempt);
  // Answers the questions whose read-outs have come.
  absl::Status AnswerReady();
  // Moves the answers that are whole to `response`.
  void Deliver(v1::AnswerResponse& response);
  void EmitReady();
  absl::Status Finish(Dispatcher::Outcome outcome);
  void CountProbe(Dispatcher::Outcome& outcome, v1::ProbeTrace& trace) const;

  const Clock::time_point start_ = Clock::now();
  Dispatcher& dispatcher_;
  SchedulerMetrics& metrics_;
  const std::shared_ptr<const CheckedQuestions> asked_;
  v1::AnswerResponse& response_;
  const Emit emit_;
  Then then_;
  CheckedQuestions::State state_;
  int input_tokens_ = 0;

  std::vector<size_t> read_in_full_;  // The index of the question of each of the prompt's readings.
  Prompt prompt_;
  absl::StatusOr<Prompt> joint_;
  Work work_;
  Attempt attempt_;
  std::optional<Estimator> estimator_;  // Of that attempt.
  std::vector<size_t> unread_;          // The readings that have not been turned into answers.

  std::vector<std::optional<v1::Answer>> answers_;  // One for each question.
  std::vector<size_t> undelivered_;  // The first question of each answer that is still to come.
  Probing probing_;
};

}  // namespace canvass
