// Chooses the worker for some work.
#pragma once

#include "scheduler/dispatch/worker_pool.h"

namespace canvass {

struct Route {
  std::shared_ptr<Worker> worker;
  Worker::Offer offer;
};

// `only` may give the one address to consider. UNAVAILABLE if no worker is ready, and
// INVALID_ARGUMENT if no strategy fits.
absl::StatusOr<Route> FindRoute(const WorkerPool& pool, const Work& work,
                                const Footprint& footprint, std::string_view only = "");

}  // namespace canvass
