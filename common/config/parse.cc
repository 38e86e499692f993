#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_join.h"
#include "common/config/flags.h"
#include "common/config/options.h"

namespace canvass {
namespace {

// An unset shell variable leaves "--flag=", "--flag ''" or a bare "--flag", and CLI11 would take
// the next flag for its value. Returns the arguments in the reversed order that CLI11 wants.
std::vector<std::string> CheckedArguments(CLI::App& app, int argc, char** argv) {
  // For these, an empty value means something.
  constexpr std::array kMayBeEmpty = {"--state", "--svg"};
  std::vector<std::string> words;
  CLI::App* command = &app;
  const auto find = [&](const std::string& word) -> const CLI::Option* {
    return word.starts_with('-') ? command->get_option_no_throw(word.substr(0, word.find('=')))
                                 : nullptr;
  };
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    if (command == &app && !word.empty() && app.get_subcommand_no_throw(word) != nullptr)
      command = app.get_subcommand(word);
    const CLI::Option* flag = find(word);
    if (flag == nullptr || flag->get_items_expected_max() == 0) {
      words.push_back(word);
      continue;
    }
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const bool joined = equals != std::string::npos;
    const bool missing = !joined && (i + 1 == argc || find(argv[i + 1]) != nullptr);
    const std::string value = joined ? word.substr(equals + 1) : missing ? "" : argv[++i];
    if (missing || (value.empty() && std::ranges::count(kMayBeEmpty, name) == 0))
      throw CLI::ValidationError(name, "it needs a value");
    words.insert(words.end(), {name, value});
  }
  std::ranges::reverse(words);
  return words;
}

}  // namespace

void AddExamples(CLI::App& app, const std::vector<std::string>& examples) {
  app.footer("Examples:\n  " + absl::StrJoin(examples, "\n  "));
}

void ParseFlags(CLI::App& app, int argc, char** argv) {
  app.name(std::filesystem::path(argv[0]).filename());
  app.get_formatter()->enable_footer_formatting(false);  // An example must stay on one line.
  std::vector<CLI::App*> commands = CommandsOf(app);
  commands.push_back(&app);
  for (CLI::App* command : commands) {
    command->footer(command->get_footer() +
                    "\n\nEach flag is also a variable: --some-flag is CANVASS_SOME_FLAG.");
  }

  app.set_version_flag("--version", "canvass " CANVASS_VERSION);
  app.add_option_function<std::string>(
         "--completion",
         [&app](const std::string& shell) {
           std::cout << CompletionScript(app, shell);
           throw CLI::Success();
         },
         "Print a completion script for this shell")
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->callback_priority(CLI::CallbackPriority::FirstPreHelp);
  // Its callback always runs, after the command line is read and before the flags are checked.
  app.add_flag_function(
         "--no-env",
         [&app](int64_t given) {
           if (given <= 0) ReadVariables(app);
         },
         "Read no flags from CANVASS_* variables")
      ->force_callback()
      ->callback_priority(CLI::CallbackPriority::PreRequirementsCheck);
  try {
    app.parse(CheckedArguments(app, argc, argv));
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
}

}  // namespace canvass
