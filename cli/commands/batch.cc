#include "cli/batch/batch.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/commands/input_flags.h"
#include "cli/outputs.h"

namespace canvass {
namespace {

void AddBatchFlags(CLI::App& batch, BatchOptions& options) {
  AddInputFlags(batch, options.input);
  AddOutputFlag(batch, "-o,--output", options.output_path,
                "A .csv, .tsv or .jsonl file; by default JSON Lines on standard output");
  batch.add_option("--concurrency", options.concurrency, "The most rows in progress at once")
      ->check(CLI::Range(1, 4096).description(""))
      ->capture_default_str();
}

}  // namespace

Command AddBatchCommand(CLI::App& app) {
  CLI::App& batch = *app.add_subcommand("batch", "Ask questions about each row of a file");
  const auto options = std::make_shared<BatchOptions>();
  AddBatchFlags(batch, *options);
  const auto cluster = std::make_shared<ClusterFlags>(batch);
  cluster->AddWorkersFlag(batch);
  cluster->AddServerFlag(batch, options->client);
  cluster->AddCalibrationFlag(batch);
  AddExamples(
      batch,
      {"canvass batch tickets.csv --questions q.json --state-columns subject,body -o out.csv"});
  return {&batch, [=] {
            cluster->Complete(options->client);
            return RunBatch(*options);
          }};
}

}  // namespace canvass
