// The flags of `canvass eval` and `canvass calibrate`.
#include "cli/calibrate/calibrate.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/commands/input_flags.h"
#include "cli/eval/eval.h"
#include "cli/outputs.h"

namespace canvass {
namespace {

std::shared_ptr<ClusterFlags> AddReadingFlags(CLI::App& command, ReadingOptions& options) {
  AddCaseFlags(command, options.cases);
  command.add_option("--concurrency", options.concurrency, "The most cases in progress at once")
      ->check(CLI::Range(1, 4096).description(""))
      ->capture_default_str();
  AddOutputFlag(command, "--replies", options.replies_path,
                "A file to keep the model's replies in, so that no run repeats another's work");
  auto cluster = std::make_shared<ClusterFlags>(command);
  cluster->AddWorkersFlag(command);
  return cluster;
}

void AddFitFlags(CLI::App& command, CalibrateOptions& options) {
  const CLI::Validator rate = CLI::Range(1e-6, 1 - 1e-6).description("");
  AddOutputFlag(command, "-o,--output", options.output_path, "The calibration file to write")
      ->required();
  CLI::Option* error =
      command
          .add_option("--target-error", options.target_error,
                      "Give prediction sets that miss the truth at most this often, such as 0.1")
          ->check(rate);
  CLI::Option* precision = command
                               .add_option("--target-precision", options.target_precision,
                                           "Give each question a threshold with this precision")
                               ->check(rate);
  CLI::Option* recall =
      command.add_option("--target-recall", options.target_recall, "Or one with this recall")
          ->check(rate)
          ->excludes(precision);
  command.add_option("--min-labels", options.min_labels, "Skip a question that has fewer")
      ->check(CLI::Range(5, 1 << 30).description(""))
      ->capture_default_str();
  command
      .add_option("--head-depth", options.head_depth_percent,
                  "The percentage of the layers that a head reads after; 0 tries none")
      ->check(CLI::Range(0, 100).description(""))
      ->capture_default_str();
  command
      .add_flag("--general", options.general,
                "Fit only a temperature for each kind, to apply to any question")
      ->excludes(error)
      ->excludes(precision)
      ->excludes(recall);
}

}  // namespace

Command AddEvalCommand(CLI::App& app) {
  CLI::App& eval = *app.add_subcommand("eval", "Score the answers to labelled cases");
  const auto options = std::make_shared<EvalOptions>();
  const auto cluster = AddReadingFlags(eval, options->reading);
  CLI::Option* calibration = eval.add_option("--calibration", options->calibration_path,
                                             "Score the answers both raw and with this file");
  AddOutputFlag(eval, "--report", options->report_path,
                "An HTML file for plots and the worst mistakes");
  eval.add_flag("--json", options->json, "Print JSON instead of a table");
  CLI::Option* url = eval.add_option("--url", options->reading.url,
                                     "Measure the System One server at this base URL instead")
                         ->excludes(calibration)
                         ->excludes("--layout");
  cluster->AddServerFlag(eval, options->reading.client, url);
  AddExamples(eval, {"canvass eval labelled.csv --questions q.json --report report.html",
                     "canvass eval test.jsonl --url http://127.0.0.1:8080"});
  return {&eval, [=] {
            cluster->Complete(options->reading.client);
            options->reading.client.cluster.calibration_path = options->calibration_path;
            return RunEval(*options);
          }};
}

Command AddCalibrateCommand(CLI::App& app) {
  CLI::App& calibrate = *app.add_subcommand(
      "calibrate", "Learn from labelled cases how to correct the probabilities");
  const auto options = std::make_shared<CalibrateOptions>();
  const auto cluster = AddReadingFlags(calibrate, options->reading);
  AddFitFlags(calibrate, *options);
  cluster->AddServerFlag(calibrate, options->reading.client);
  AddExamples(
      calibrate,
      {"canvass calibrate labelled.csv --questions q.json --target-error 0.1 -o calibration.json"});
  return {&calibrate, [=] {
            cluster->Complete(options->reading.client);
            return RunCalibrate(*options);
          }};
}

}  // namespace canvass
