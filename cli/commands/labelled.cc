// The flags of `canvass eval` and `canvass calibrate`.
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/commands/input_flags.h"
#include "cli/outputs.h"
#include "learn/calibrate/calibrate.h"
#include "learn/eval/eval.h"

namespace canvass {
namespace {

void AddReadingFlags(CLI::App& command, ReadingOptions& options) {
  AddCaseFlags(command, options.cases);
  AddNumber(command, "--concurrency", options.concurrency, 1, 4096,
            "The most cases in progress at once");
  AddOutputFlag(command, "--replies", options.replies_path,
                "A file to keep the model's replies in, so that no run repeats another's work");
  AddClusterFlags(command, options.client.cluster);
  AddWorkersFlag(command, options.client.cluster);
}

void AddFitFlags(CLI::App& command, CalibrateOptions& options) {
  const CLI::Validator rate = CLI::Range(1e-6, 1 - 1e-6).description("");
  AddOutputFlag(command, "-o,--output", options.output_path, "The calibration file to write")
      ->required();
  CLI::Option* name =
      command.add_option("--name", options.name, "What callers will ask for these questions by")
          ->check(PlainName());
  CLI::Option* most = command
                          .add_option("--max-error", options.max_error,
                                      "Abstain as needed for at most this share of the answers to "
                                      "be wrong, with 90% confidence")
                          ->check(rate);
  CLI::Option* error =
      command
          .add_option("--target-error", options.target_error,
                      "Give prediction sets that miss the truth at most this often, such as 0.1")
          ->check(rate)
          ->excludes(most);
  CLI::Option* precision = command
                               .add_option("--target-precision", options.target_precision,
                                           "Give each question a threshold with this precision")
                               ->check(rate);
  CLI::Option* recall =
      command.add_option("--target-recall", options.target_recall, "Or one with this recall")
          ->check(rate)
          ->excludes(precision);
  AddNumber(command, "--min-labels", options.min_labels, 5, kMaxCount,
            "Skip a question that has fewer");
  AddNumber(command, "--head-depth", options.head_depth_percent, 0, 100,
            "The percentage of the layers that a head reads after; 0 tries none");
  command
      .add_flag("--general", options.general,
                "Fit only a temperature for each kind, to apply to any question")
      ->excludes(name)
      ->excludes(most)
      ->excludes(error)
      ->excludes(precision)
      ->excludes(recall);
}

}  // namespace

Command AddEvalCommand(CLI::App& app) {
  CLI::App& eval = *app.add_subcommand("eval", "Score the answers to labelled cases");
  const auto options = std::make_shared<EvalOptions>();
  AddReadingFlags(eval, options->reading);
  CLI::Option* calibration = eval.add_option("--calibration", options->calibration_path,
                                             "Score the answers both raw and with this file");
  eval.add_option("--against", options->against,
                  "Compare with another model, or with another set's .json file");
  AddOutputFlag(eval, "--report", options->report_path,
                "An HTML file for plots and the worst mistakes");
  eval.add_flag("--json", options->json, "Print JSON instead of a table");
  CLI::Option* url = eval.add_option("--url", options->reading.url,
                                     "Measure the System One server at this base URL instead")
                         ->excludes(calibration)
                         ->excludes("--layout");
  AddServerFlag(eval, options->reading.client, url);
  AddExamples(eval, {"canvass eval labelled.csv --questions q.json --report report.html",
                     "canvass eval test.jsonl --url http://127.0.0.1:8080"});
  return {&eval, [=] { return RunEval(*options); }};
}

Command AddCalibrateCommand(CLI::App& app) {
  CLI::App& calibrate = *app.add_subcommand(
      "calibrate", "Learn from labelled cases how to correct the probabilities");
  const auto options = std::make_shared<CalibrateOptions>();
  AddReadingFlags(calibrate, options->reading);
  AddFitFlags(calibrate, *options);
  AddServerFlag(calibrate, options->reading.client);
  AddExamples(calibrate, {"canvass calibrate labelled.csv --questions q.json --name triage "
                          "--max-error 0.05 -o triage.json"});
  return {&calibrate, [=] { return RunCalibrate(*options); }};
}

}  // namespace canvass
