#include <cstdlib>

#include "common/flags.h"
#include "common/program.h"
#include "worker/service/serve.h"

int main(int argc, char** argv) {
  using namespace canvass;
  return RunProgram("canvass-worker", [&]() -> absl::Status {
    // Idle compute threads would otherwise spin for 200 ms, on CPUs that the scheduler needs.
    setenv("KMP_BLOCKTIME", "2", /*replace=*/0);

    CLI::App app("Holds one model and computes token trees for Canvass schedulers.");
    WorkerSettings settings;
    ServerSettings server{.address = "127.0.0.1:50052"};
    AddWorkerFlags(app, settings);
    AddListenFlags(app, server);
    AddServerFlags(app, server);
    app.add_option("--profile-seconds", settings.profile_seconds,
                   "First take and store a full profile, in this time")
        ->check(Seconds(1));
    ParseFlags(app, argc, argv);
    return ServeWorker(settings, server);
  });
}
