// The link to a worker process, over gRPC.
#pragma once

#include <memory>
#include <string>

#include "common/net/rpc.h"
#include "scheduler/dispatch/worker_link.h"

namespace canvass {

// `host` is as in Dialer::Connect().
std::unique_ptr<WorkerLink> DialWorker(const Dialer& dialer, const std::string& address,
                                       const std::string& host);

}  // namespace canvass
