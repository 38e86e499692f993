#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_join.h"
#include "common/flags.h"
#include "common/flags/completion.h"
#include "common/flags/options.h"
#include "common/flags/variables.h"

namespace canvass {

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
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
}

}  // namespace canvass
