#include "scheduler/dispatch/routing.h"

#include <algorithm>

namespace canvass {
namespace {

// Computing delays the requests behind as well as this one, so it weighs more than waiting.
constexpr double kComputeWeight = 2;
// Another scheduler may have left the state at its home, so other workers must be clearly better.
constexpr double kAwayWeight = 1.5;

}  // namespace

absl::StatusOr<Route> FindRoute(const WorkerPool& pool, const Work& work,
                                const Footprint& footprint, std::string_view only) {
  std::vector<Route> routes;
  absl::Status failure = NoWorker();
  const auto ask = [&](const std::vector<std::shared_ptr<Worker>>& workers) {
    for (const auto& worker : workers) {
      if (!only.empty() && worker->address() != only) continue;
      absl::StatusOr<Worker::Offer> offer = worker->Quote(work, footprint);
      if (offer.ok()) {
        routes.push_back({worker, *std::move(offer)});
      } else if (!absl::IsUnavailable(offer.status())) {
        failure = offer.status();
      }
    }
  };
  ask(pool.Workers());
  // The last worker of its revision may have left the list since the work was bound to it.
  if (routes.empty()) ask(pool.Leaving());
  if (routes.empty()) return failure;
  const Route& home = *std::ranges::max_element(routes, {}, [&](const Route& route) {
    const std::string& address = route.worker->address();
    return std::pair(address == work.home, footprint.plain.state.Affinity(address));
  });
  return *std::ranges::min_element(routes, {}, [&](const Route& route) {
    const bool away =
        &route != &home && route.offer.shape.cached_tokens < route.offer.shape.state_tokens;
    return route.offer.wait_ms +
           kComputeWeight * (away ? kAwayWeight : 1) * route.offer.choice.chosen().predicted_ms;
  });
}

}  // namespace canvass
