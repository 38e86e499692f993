#include "cli/commands/input_flags.h"

namespace canvass {

void AddInputFlags(CLI::App& command, InputOptions& input) {
  command.add_option("file", input.path, "CSV or JSON Lines; - for standard input")->required();
  command.add_option("--questions", input.questions_path,
                     "A System One request, or just its questions");
  command
      .add_option("--state-columns", input.state_columns,
                  "The columns that make the state; by default all but the id")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B");
  command.add_option("--id-column", input.id_column,
                     "The column to copy to the output; by default id");
  command.add_option(
      "--encoding", input.encoding,
      "Such as shift_jis; by default UTF-8, UTF-16 or Windows-1252, going by the bytes");
  command
      .add_option_function<std::string>(
          "--delimiter",
          [&input](const std::string& name) {
            input.delimiter = name.size() == 1 ? name[0] : '\t';
          },
          "By default the one that fits the file")
      ->check(CLI::IsMember({",", ";", "|", ":", "\t", "\\t", "tab"}).description("CHAR|tab"));
  command
      .add_option("--layout", input.layout,
                  "questions_first caches the questions, for short states")
      ->check(CLI::IsMember({"state_first", "questions_first"}));
}

void AddCaseFlags(CLI::App& command, CaseOptions& options) {
  AddInputFlags(command, options.input);
  command.add_option("--limit", options.limit, "Use a random sample of this many cases")
      ->check(Positive());
  command.add_option("--seed", options.seed, "Of the random choices")->capture_default_str();
}

}  // namespace canvass
