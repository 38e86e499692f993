// What ParseFlags() does with a program's flags beside parsing them.
#pragma once

#include <CLI/CLI.hpp>
#include <vector>

namespace canvass {

// The flags of `app` and of its groups, less each group's own copy of --help.
inline std::vector<CLI::Option*> FlagsOf(CLI::App& app) {
  return app.get_options([&](CLI::Option* option) {
    return option->check_lname("help") ? option == app.get_help_ptr()
                                       : !option->get_lnames().empty();
  });
}

inline std::vector<CLI::App*> CommandsOf(CLI::App& app) {
  return app.get_subcommands([](CLI::App* command) { return !command->get_name().empty(); });
}

// A script for "bash", "zsh" or "fish". It completes commands, flags, and the values of flags that
// have a fixed set; anything else completes as a file name.
std::string CompletionScript(CLI::App& app, const std::string& shell);

// Fills the flags of `app` and of its chosen command that the command line left out. A variable
// that does not go with what is already given is ignored. Throws CLI::ValidationError, with the
// variable's name, for a bad value, where CLI11's own envname() would silently drop it.
void ReadVariables(CLI::App& app);

}  // namespace canvass
