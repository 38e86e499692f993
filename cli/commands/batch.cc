#include "learn/batch/batch.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/commands/input_flags.h"
#include "cli/outputs.h"

namespace canvass {

Command AddBatchCommand(CLI::App& app) {
  CLI::App& batch = *app.add_subcommand("batch", "Ask questions about each row of a file");
  const auto options = std::make_shared<BatchOptions>();
  AddInputFlags(batch, options->input);
  AddOutputFlag(batch, "-o,--output", options->output_path,
                "A .csv, .tsv or .jsonl file; by default JSON Lines on standard output");
  batch.add_option("--set", options->set,
                   "A question set of the calibration or the server, to ask by its name");
  batch.add_flag("--strict", options->strict,
                 "Refuse a question that nearly matches a calibrated one");
  AddNumber(batch, "--concurrency", options->concurrency, 1, 4096,
            "The most rows in progress at once");
  AddClusterFlags(batch, options->client.cluster);
  AddWorkersFlag(batch, options->client.cluster);
  AddServerFlag(batch, options->client);
  AddCalibrationFlag(batch, options->client.cluster);
  AddExamples(
      batch,
      {"canvass batch tickets.csv --questions q.json --state-columns subject,body -o out.csv"});
  return {&batch, [=] { return RunBatch(*options); }};
}

}  // namespace canvass
