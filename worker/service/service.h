// The worker's side of the link to schedulers.
#pragma once

#include <map>
#include <string>

#include "absl/synchronization/mutex.h"
#include "canvass/worker/v1/worker.grpc.pb.h"
#include "common/net/api_keys.h"
#include "common/net/call_gate.h"
#include "worker/service/batcher.h"
#include "worker/service/vocabulary.h"

namespace canvass {

namespace wire = worker::v1;

// Fills in the fields that an output has.
void WriteOutput(const JobOutput& output, wire::RunResponse& response);

class WorkerService final : public wire::Worker::Service {
 public:
  // `description` is all of a reply to Describe that never changes. The references must outlive
  // this.
  WorkerService(wire::DescribeResponse description, Vocabulary& vocabulary, Speculator& speculator,
                Batcher& batcher, WorkerMetrics& metrics, const ApiKeys& keys, CallGate& gate);

  grpc::Status Describe(grpc::ServerContext* context, const wire::DescribeRequest* request,
                        wire::DescribeResponse* response) override;
  grpc::Status Run(grpc::ServerContext* context, const wire::RunRequest* request,
                   wire::RunResponse* response) override;
  grpc::Status RunStream(grpc::ServerContext* context, const wire::RunRequest* request,
                         grpc::ServerWriter<wire::RunResponse>* writer) override;

  // What both do once the key has been checked. `response` gets the output that `progress` did not.
  absl::Status Compute(const wire::RunRequest& request, std::function<bool()> cancelled,
                       const Batcher::Progress& progress, wire::RunResponse& response);

 private:
  absl::Status CheckKey(const grpc::ServerContext& context) const;
  absl::StatusOr<Generation> ReadGeneration(const wire::RunRequest& run,
                                            const std::function<bool()>& cancelled);
  absl::StatusOr<JobResult> RunJob(Job job, const wire::RunRequest& request,
                                   const Batcher::Progress& progress);
  void Book(const std::string& scheduler, int tokens);

  const wire::DescribeResponse full_;
  wire::DescribeResponse brief_;
  Vocabulary& vocabulary_;
  Speculator& speculator_;
  Batcher& batcher_;
  WorkerMetrics& metrics_;
  const ApiKeys& keys_;
  CallGate& gate_;
  absl::Mutex mutex_;
  std::map<std::string, int64_t> booked_tokens_ ABSL_GUARDED_BY(mutex_);  // By scheduler.
};

}  // namespace canvass
