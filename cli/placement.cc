#include "cli/placement.h"

#include <algorithm>

#include "common/gpus.h"
#include "common/resources.h"
#include "common/status.h"

namespace canvass {

absl::StatusOr<std::vector<std::vector<std::string>>> PlaceWorkers(const WorkerSettings& settings,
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
  std::vector<std::vector<std::string>> flags(workers);
  for (int i = 0; i < workers; ++i) {
    flags[i].push_back(groups > 0 ? absl::StrCat("--device=cuda:", first + i * ranks)
                                  : "--device=" + settings.device);
    if (settings.threads == 0) {
      flags[i].push_back(absl::StrCat("--threads=", DefaultThreads(workers * ranks)));
    }
    if (settings.cache_bytes == 0 && groups <= 0) {
      flags[i].push_back(absl::StrCat("--cache-size=", DefaultCacheBytes(workers * ranks)));
    }
  }
  return flags;
}

}  // namespace canvass
