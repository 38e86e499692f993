#include <cstdlib>

#include "common/base/program.h"
#include "common/config/flags.h"
#include "worker/parallel/ranks.h"
#include "worker/service/serve.h"

int main(int argc, char** argv) {
  using namespace canvass;
  return RunProgram("canvass-worker", [&]() -> absl::Status {
    // Idle compute threads would otherwise spin for 200 ms, on CPUs that the scheduler needs.
    setenv("KMP_BLOCKTIME", "2", /*replace=*/0);

    if (argc == 3 && argv[1] == kFollowFlag) return Follow(std::stoi(argv[2]));

    WorkerSettings settings;
    if (ReadLaunch(argc, argv, settings)) return ServeWorker(settings);

    CLI::App app("Holds one model and computes token trees for Canvass schedulers.");
    AddWorkerFlags(app, settings);
    AddListenFlags(app, settings.server);
    AddServerFlags(app, settings.server);
    AddNumber(app, "--profile-seconds", settings.profile_seconds, 1, kMaxSeconds,
              "First take and store a full profile, in this time");
    AddExamples(
        app, {"canvass-worker --model HuggingFaceTB/SmolLM2-135M-Instruct --listen 127.0.0.1:50052",
              "canvass-worker --device cuda --tensor-parallel 2"});
    ParseFlags(app, argc, argv);
    return ServeWorker(settings);
  });
}
