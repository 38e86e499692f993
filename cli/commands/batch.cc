#include "cli/batch/batch.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"

namespace canvass {
namespace {

void AddBatchFlags(CLI::App& batch, BatchOptions& options) {
  InputOptions& input = options.input;
  batch.add_option("file", input.path, "CSV or JSON Lines; - for standard input")->required();
  batch.add_option("--questions", options.questions_path,
                   "A System One request, or just its questions");
  batch
      .add_option("--state-columns", input.state_columns,
                  "The columns that make the state; by default all but the id")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B");
  batch.add_option("--id-column", input.id_column,
                   "The column to copy to the output; by default id");
  batch.add_option("-o,--output", options.output_path,
                   "A .csv, .tsv or .jsonl file; by default JSON Lines on standard output");
  batch.add_option(
      "--encoding", input.encoding,
      "Such as shift_jis; by default UTF-8, UTF-16 or Windows-1252, going by the bytes");
  batch
      .add_option_function<std::string>(
          "--delimiter",
          [&input](const std::string& name) {
            input.delimiter = name.size() == 1 ? name[0] : '\t';
          },
          "By default the one that fits the file")
      ->check(CLI::IsMember({",", ";", "|", ":", "\t", "\\t", "tab"}).description("CHAR|tab"));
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
  AddExamples(
      batch,
      {"canvass batch tickets.csv --questions q.json --state-columns subject,body -o out.csv"});
  return {&batch, [=] {
            cluster->Complete(options->client);
            return RunBatch(*options);
          }};
}

}  // namespace canvass
