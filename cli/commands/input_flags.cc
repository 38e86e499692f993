#include "cli/commands/input_flags.h"

namespace canvass {
namespace {

// A flag that may be repeated, whose value has two parts with "=" between.
void AddPairsFlag(CLI::App& command, const std::string& name, const std::string& form,
                  std::map<std::string, std::string>& pairs, const std::string& help) {
  const auto add = [name, form, &pairs](const std::vector<std::string>& values) {
    for (const std::string& value : values) {
      const size_t equals = value.rfind('=');
      if (equals == 0 || equals == std::string::npos)
        throw CLI::ValidationError(name, "it takes " + form);
      pairs[value.substr(0, equals)] = value.substr(equals + 1);
    }
  };
  command.add_option_function<std::vector<std::string>>(name, add, help)
      ->allow_extra_args(false)
      ->type_name(form);
}

}  // namespace

void AddInputFlags(CLI::App& command, InputOptions& input) {
  command.add_option("file", input.path, "CSV or JSON Lines; - for standard input")->required();
  command.add_option("--questions", input.questions_path,
                     "A System One request, or just its questions");
  command
      .add_option("--state-columns", input.state_columns,
                  "The columns that make the state; by default all but the id and the labels")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B");
  command.add_option("--id-column", input.id_column,
                     "The column to copy to the output; by default id");
  command.add_option("--encoding", input.encoding,
                     "Such as windows-1252, utf-16 or shift_jis; by default UTF-8");
  command
      .add_option_function<std::string>(
          "--delimiter",
          [&input](const std::string& name) {
            input.delimiter = name.size() == 1 ? name[0] : '\t';
          },
          "By default the one that fits the file")
      ->check(CLI::IsMember({",", ";", "|", ":", "\t", "\\t", "tab"}).description("CHAR|tab"));
  command
      .add_option_function<std::string>(
          "--quoting",
          [&input](const std::string& name) {
            input.quoting = name == "none" ? Quoting::kNone : Quoting::kStandard;
          },
          "Whether quotes enclose cells or are just text, where the file could be read both ways")
      ->check(CLI::IsMember({"standard", "none"}));
  AddPairsFlag(
      command, "--label-column", "QUESTION=COLUMN", input.label_columns,
      "The column that holds a question's labels; by default that of its id. May be repeated");
  command
      .add_option("--layout", input.layout,
                  "questions_first caches the questions, for short states")
      ->check(CLI::IsMember({"state_first", "questions_first"}));
}

void AddCaseFlags(CLI::App& command, CaseOptions& options) {
  AddInputFlags(command, options.input);
  AddPairsFlag(command, "--map-label", "[QUESTION:]FROM=TO", options.label_map,
               "Read one label as another, or with no TO as a blank. May be repeated");
  AddNumber(command, "--limit", options.limit, 1, kMaxCount,
            "Use a random sample of this many cases");
  command.add_option("--seed", options.seed, "Of the random choices")->capture_default_str();
}

}  // namespace canvass
