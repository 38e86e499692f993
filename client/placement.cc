#include "client/placement.h"

#include <algorithm>

#include "common/base/gpus.h"
#include "common/base/resources.h"
#include "common/base/status.h"

namespace canvass {

absl::StatusOr<std::vector<WorkerSettings>> PlaceWorkers(const WorkerSettings& settings,
                                                         int workers, int gpus) {
  CANVASS_ASSIGN_OR_RETURN(const DeviceChoice choice, ParseDevice(settings.device));
  const int ranks = settings.tensor_parallel;
  const int first = choice.index.value_or(0);
  const int groups = choice.may_use_gpu ? (gpus - first) / ranks : 0;
  if (workers == kWorkerPerGpu) workers = choice.index ? 1 : std::max(1, groups);
  if (groups > 0 && workers > groups) {
    return Invalid(workers, " workers need ", workers * ranks, " GPUs, and there are ",
                   gpus - first, first > 0 ? absl::StrCat(" from ", settings.device, " on") : "");
  }
  std::vector<WorkerSettings> placed(workers, settings);
  for (int i = 0; i < workers; ++i) {
    if (groups > 0) placed[i].device = absl::StrCat("cuda:", first + i * ranks);
    if (settings.threads == 0) placed[i].threads = DefaultThreads(workers * ranks);
    if (settings.cache_bytes == 0 && groups <= 0)
      placed[i].cache_bytes = DefaultCacheBytes(workers * ranks);
  }
  return placed;
}

}  // namespace canvass
