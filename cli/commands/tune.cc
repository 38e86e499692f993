// `canvass tune` hands its flags on to a program of its own.
#include <unistd.h>
#include <filesystem>

#include "cli/commands/commands.h"
#include "cli/commands/input_flags.h"

namespace canvass {

Command AddTuneCommand(CLI::App& app) {
  CLI::App& tune = *app.add_subcommand("tune", "Train a LoRA adapter on labelled cases");
  const auto options = std::make_shared<TuneOptions>();
  AddTuneFlags(tune, *options);
  return {&tune, [&tune, options] {
            // It needs libtorch, which this program does without.
            std::vector<std::string> words = {
                std::filesystem::read_symlink("/proc/self/exe").replace_filename("canvass-tune"),
                "--no-env"};
            for (const CLI::Option* option : tune.get_options()) {
              if (option->get_positional()) continue;
              for (const std::string& value : option->results())
                words.push_back(option->get_name() + "=" + value);
            }
            words.insert(words.end(), {"--", options->cases.input.path});
            std::vector<char*> argv(words.size() + 1);
            for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
            execv(argv[0], argv.data());
            return absl::ErrnoToStatus(errno, "cannot run " + words[0]);
          }};
}

}  // namespace canvass
