#include <random>

#include "common/base/file.h"
#include "common/base/program.h"
#include "common/base/status.h"
#include "common/config/flags.h"
#include "loadtest/load/report.h"
#include "scheduler/api/fields.h"

int main(int argc, char** argv) {
  using namespace canvass;
  return RunProgram("canvass-load", [&]() -> absl::Status {
    CLI::App app("Sends load to a Canvass server, and reports latency and throughput.");
    LoadPlan plan{.seed = std::random_device()()};
    std::vector<std::string> specifications = {"state=200,questions=4"};
    std::string model;
    std::string strategy = "auto";
    bool background = false;
    bool json = false;
    app.add_option("--server", plan.server, "HOST:PORT")->capture_default_str();
    app.add_option("--shape", specifications,
                   "A kind of request; repeat for a mix. state=200 words, questions=4, words=10 "
                   "each, options=0 for "
                   "yes/no, states=0 to never repeat one, weight=1");
    CLI::Option* rate = app.add_option("--rate", plan.rate,
                                       "Open loop: requests a second, whatever becomes of them")
                            ->check(CLI::Range(1e-3, 1e6).description(""));
    app.add_flag("--even", plan.even, "At even intervals, not at random ones")->needs(rate);
    app.add_option("--concurrency", plan.concurrency,
                   "Closed loop: callers that each wait for their answer")
        ->check(CLI::Range(1, 4096).description(""))
        ->capture_default_str()
        ->excludes(rate);
    AddNumber(app, "--seconds", plan.seconds, 0.01, kMaxSeconds, "How long to measure for");
    AddNumber(app, "--warmup", plan.warmup_seconds, 0, kMaxSeconds, "Seconds of load before that");
    AddNumber(app, "--timeout", plan.timeout_seconds, 0.001, kMaxSeconds,
              "Each request's deadline, in seconds");
    app.add_option("--seed", plan.seed, "Repeats a run's requests, which may then be cached");
    app.add_option("--model", model, "By default the server's");
    app.add_option("--strategy", strategy, "One to force")->capture_default_str();
    app.add_flag("--background", background, "Send at background priority");
    app.add_flag("--json", json, "Print JSON instead of a table");
    AddConnectionFlags(app, plan.connection);
    AddExamples(app, {"canvass-load --rate 20 --shape state=300,questions=8,weight=9 --shape "
                      "state=7000,states=5"});
    ParseFlags(app, argc, argv);

    v1::AnswerRequest base;
    base.set_model(model);
    CANVASS_RETURN_IF_ERROR(SetOption(*base.mutable_options(), "strategy", strategy));
    if (background) base.mutable_options()->set_priority(v1::PRIORITY_BACKGROUND);
    std::vector<LoadShape> shapes;
    for (const std::string& specification : specifications) {
      CANVASS_ASSIGN_OR_RETURN(shapes.emplace_back(), ParseLoadShape(specification));
    }
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Shot> shots,
                             SendLoad(plan, Workload(shapes, base, plan.seed)));
    const Json summary = SummariseLoad(plan, shapes, shots);
    return Print(json ? summary.dump(1) + "\n" : FormatLoadTable(summary));
  });
}
