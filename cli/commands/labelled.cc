// The flags of `canvass eval`, `canvass calibrate` and `canvass distill`.
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/commands/input_flags.h"
#include "cli/outputs.h"
#include "learn/calibrate/calibrate.h"
#include "learn/calibrate/distill.h"
#include "learn/eval/eval.h"
#include "scheduler/api/messages.h"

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

CLI::Validator Rate() { return CLI::Range(1e-6, 1 - 1e-6).description(""); }

CLI::Option* AddDepthsFlag(CLI::App& command, CascadeOptions& options) {
  return command
      .add_option("--probe-depths", options.depth_percents,
                  "The percentages of the layers to try probes after; by default 10,25,50")
      ->delimiter(',')
      ->expected(1, kMaxMeanDepths)
      ->allow_extra_args(false)
      ->type_name("A,B")
      ->check(CLI::Range(1, 100).description(""));
}

void AddFitFlags(CLI::App& command, CalibrateOptions& options) {
  const CLI::Validator rate = Rate();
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
  CLI::Option* loss = command
                          .add_option("--max-loss", options.cascade.max_loss,
                                      "Add probes, which may get this share of the answers wrong "
                                      "that the full reading gets right")
                          ->check(rate)
                          ->excludes(most)
                          ->excludes(error)
                          ->excludes(precision)
                          ->excludes(recall);
  AddDepthsFlag(command, options.cascade)->needs(loss);
  AddNumber(command, "--min-labels", options.min_labels, 5, kMaxCount,
            "Skip a question that has fewer");
  AddNumber(command, "--head-depth", options.head_depth_percent, 0, 100,
            "The percentage of the layers that a head reads after; 0 tries none");
  command
      .add_flag("--general", options.general,
                "Fit only a temperature for each kind, to apply to any question")
      ->excludes(name)
      ->excludes(loss)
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

Command AddDistillCommand(CLI::App& app) {
  CLI::App& distill = *app.add_subcommand(
      "distill", "Learn from unlabelled states to answer a set of questions with less work");
  const auto options = std::make_shared<DistillOptions>();
  AddReadingFlags(distill, options->reading);
  distill.remove_option(distill.get_option("--map-label"));
  AddOutputFlag(distill, "-o,--output", options->output_path, "The calibration file to write")
      ->required();
  distill.add_option("--name", options->name, "What callers will ask for these questions by")
      ->check(PlainName());
  distill
      .add_option("--max-disagreement", options->cascade.max_loss,
                  "The share of the answers that may differ from the teacher's, with 90% "
                  "confidence; by default 0.02")
      ->check(Rate());
  AddDepthsFlag(distill, options->cascade);
  distill.add_option("--teacher", options->teacher,
                     "Learn from the server at this HOST:PORT or URL instead of the model itself");
  AddServerFlag(distill, options->reading.client);
  AddClientFlags(distill, "Link to the teacher", "--teacher-", options->teacher_connection);
  AddExamples(distill, {"canvass distill states.csv --questions q.json --name triage "
                        "--max-disagreement 0.02 -o triage.json"});
  return {&distill, [=] { return RunDistill(*options); }};
}

}  // namespace canvass
