#include "common/flags.h"
#include "common/program.h"
#include "scheduler/serve.h"

int main(int argc, char** argv) {
  using namespace canvass;
  return RunProgram("canvass-scheduler", [&]() -> absl::Status {
    CLI::App app("Answers questions over gRPC, with the help of Canvass workers.");
    std::vector<std::string> workers;
    RequestLimits limits;
    ServerSettings server{.address = "127.0.0.1:50051"};
    app.add_option("--worker", workers, "A worker's HOST:PORT or unix:PATH; repeat for more")
        ->required();
    AddServerFlags(app, server);
    AddLimitFlags(app, limits);
    ParseFlags(app, argc, argv);
    return ServeScheduler(workers, limits, server);
  });
}
