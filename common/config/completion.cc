// Shell completion, written from the flags themselves.
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "common/config/options.h"

namespace canvass {
namespace {

// "a b" for a flag whose help shows {a,b}; otherwise empty.
std::string FixedValues(const CLI::Option& flag) {
  const std::string type = flag.get_type_name();
  const size_t open = type.find('{');
  if (open == std::string::npos) return "";
  return absl::StrReplaceAll(type.substr(open + 1, type.find('}') - open - 1), {{",", " "}});
}

// The arms of a `case` on "COMMAND PREVIOUS_WORD", where COMMAND matches `pattern`.
std::string BashCases(CLI::App& command, const std::string& pattern) {
  std::string cases;
  std::vector<std::string> names;
  std::vector<std::string> open_ended;
  for (const CLI::Option* flag : FlagsOf(command)) {
    const std::string& name = names.emplace_back("--" + flag->get_lnames()[0]);
    if (flag->get_items_expected_max() == 0) continue;
    const std::string arm = absl::StrCat(pattern, "' ", name, "'");
    if (const std::string values = FixedValues(*flag); values.empty()) {
      open_ended.push_back(arm);
    } else {
      absl::StrAppend(&cases, "    ", arm, ") words='", values, "' ;;\n");
    }
  }
  if (!open_ended.empty())
    absl::StrAppend(&cases, "    ", absl::StrJoin(open_ended, "|"), ") ;;\n");
  const std::vector<CLI::App*> commands = CommandsOf(command);
  for (const CLI::App* inner : commands) names.push_back(inner->get_name());
  return absl::StrCat(cases, "    ", pattern, "' '*) ",
                      commands.empty() ? "[[ $word == -* ]] && " : "", "words='",
                      absl::StrJoin(names, " "), "' ;;\n");
}

std::string BashScript(CLI::App& app) {
  std::string cases;
  for (CLI::App* command : CommandsOf(app)) cases += BashCases(*command, command->get_name());
  return absl::Substitute(R"(_$0() {
  local word=$${COMP_WORDS[COMP_CWORD]} words=
  case "$${COMP_WORDS[1]} $${COMP_WORDS[COMP_CWORD - 1]}" in
$2  esac
  COMPREPLY=($$(compgen -W "$$words" -- "$$word"))
}
complete -o default -F _$0 $1
)",
                          absl::StrReplaceAll(app.get_name(), {{"-", "_"}}), app.get_name(),
                          cases + BashCases(app, "*"));
}

std::string FishQuoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}) + "'";
}

std::string FishFlags(CLI::App& command, const std::string& start) {
  std::string lines;
  for (const CLI::Option* flag : FlagsOf(command)) {
    const std::string values = FixedValues(*flag);
    absl::StrAppend(&lines, start, " -l ", flag->get_lnames()[0],
                    flag->get_items_expected_max() == 0 ? "" : " -r",
                    values.empty() ? "" : " -f -a " + FishQuoted(values), " -d ",
                    FishQuoted(flag->get_description()), "\n");
  }
  return lines;
}

std::string FishScript(CLI::App& app) {
  const std::string start = "complete -c " + app.get_name();
  if (CommandsOf(app).empty()) return FishFlags(app, start);
  const std::string at_top = start + " -n __fish_use_subcommand";
  std::string script = FishFlags(app, at_top);
  for (CLI::App* command : CommandsOf(app)) {
    const std::string& name = command->get_name();
    absl::StrAppend(
        &script, at_top, " -f -a ", name, " -d ", FishQuoted(command->get_description()), "\n",
        FishFlags(*command, absl::StrCat(start, " -n '__fish_seen_subcommand_from ", name, "'")));
  }
  return script;
}

}  // namespace

std::string CompletionScript(CLI::App& app, const std::string& shell) {
  if (shell == "fish") return FishScript(app);
  return (shell == "zsh" ? "autoload -Uz bashcompinit && bashcompinit\n" : "") + BashScript(app);
}

}  // namespace canvass
