// The link to a worker process: gRPC, with a direct socket for requests where the worker offers
// one.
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
