#include "common/base/program.h"
#include "common/config/flags.h"
#include "scheduler/service/serve.h"

int main(int argc, char** argv) {
  using namespace canvass;
  return RunProgram("canvass-scheduler", [&]() -> absl::Status {
    SchedulerSettings settings;
    if (ReadLaunch(argc, argv, settings)) return ServeScheduler(settings);

    CLI::App app("Answers questions over gRPC and HTTP, with the help of Canvass workers.");
    CLI::App* workers = app.add_option_group("Workers")->require_option(1, 0);
    workers->add_option("--worker", settings.workers,
                        "A worker's HOST:PORT or unix:PATH; repeat for more");
    workers->add_option("--worker-dns", settings.worker_dns,
                        "NAME:PORT, with a worker at each address that the name has at the time");
    AddListenFlags(app, settings.server);
    app.add_option("--http-listen", settings.http_address, "HOST:PORT for the HTTP routes");
    app.add_flag("--relay-worker-metrics", settings.relay_worker_metrics,
                 "Include the workers' metrics in /metrics");
    app.add_flag("--require-calibration", settings.require_calibration,
                 "Refuse a calibration that fits none of the models, instead of leaving it out");
    AddServerFlags(app, settings.server);
    AddSchedulerFlags(app, settings);
    AddPromptFormatFlag(app, settings.prompt_format);
    AddLimitFlags(app, settings.limits);
    AddClientFlags(app, "Link to workers", "--worker-", settings.worker_link);
    AddExamples(
        app,
        {"canvass-scheduler --worker 127.0.0.1:50052 --http-listen 127.0.0.1:8080",
         "canvass-scheduler --worker-dns workers:50052 --listen 0.0.0.0:50051 --api-keys keys"});
    ParseFlags(app, argc, argv);
    return ServeScheduler(settings);
  });
}
