// Walks over what a program's flags declare.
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

}  // namespace canvass
