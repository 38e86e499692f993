// The worker's side of the link to schedulers.
#pragma once

#include <map>
#include "common/base/thread_pool.h"
#include "common/net/api_keys.h"
#include "common/net/call_gate.h"
#include "common/net/rpc_server.h"
#include "common/net/wire.h"
#include "worker/profile/audit.h"
#include "worker/service/engine_thread.h"
#include "worker/service/vocabulary.h"

namespace canvass {

// It is thread-safe, and must outlive the server that it gives its methods to.
class WorkerService {
 public:
  // `description` is all of a reply to Describe that never changes. The references must outlive
  // this.
  WorkerService(wire::DescribeResponse description, Vocabulary& vocabulary, Speculator& speculator,
                EngineThread& engine, WorkerMetrics& metrics, const ApiKeys& keys, CallGate& gate,
                ProfileAudit& audit)
      : description_(std::move(description)),
        vocabulary_(vocabulary),
        speculator_(speculator),
        engine_(engine),
        metrics_(metrics),
        keys_(keys),
        gate_(gate),
        audit_(audit) {}

  std::vector<RpcMethod> Methods();

 private:
  struct Running;
  // It finishes the call, now or later, unless it returns an error.
  using Handler = absl::Status (WorkerService::*)(const std::shared_ptr<RpcCall>&,
                                                  const std::string& body);

  RpcMethod Method(const char* name, Handler handle);
  absl::Status Describe(const std::shared_ptr<RpcCall>& call, const std::string& body);
  absl::Status Run(const std::shared_ptr<RpcCall>& call, const std::string& body);
  absl::Status Submit(const std::shared_ptr<Running>& running);
  void Book(const std::string& scheduler, int tokens);

  const wire::DescribeResponse description_;
  Vocabulary& vocabulary_;
  Speculator& speculator_;
  EngineThread& engine_;
  WorkerMetrics& metrics_;
  const ApiKeys& keys_;
  CallGate& gate_;
  ProfileAudit& audit_;
  absl::Mutex mutex_;
  std::map<std::string, int64_t> booked_tokens_ ABSL_GUARDED_BY(mutex_);  // By scheduler.
  ThreadPool generations_{1};  // It reads the vocabulary, which the first generation waits for.
  ThreadPool compiler_{1};     // It alone uses the vocabulary's grammars.
};

}  // namespace canvass
