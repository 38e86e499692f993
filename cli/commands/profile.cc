#include "cli/profile/profile.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/outputs.h"

namespace canvass {

Command AddProfileCommand(CLI::App& app) {
  CLI::App& profile =
      *app.add_subcommand("profile", "Time the strategies and show where each is quickest");
  const auto options = std::make_shared<ProfileOptions>();
  const auto cluster = std::make_shared<ClusterFlags>(profile);
  profile.add_option("--seconds", options->seconds, "How long to measure for")
      ->check(Seconds(1))
      ->capture_default_str()
      ->excludes(cluster->AddServerFlag(profile, options->client));
  AddOutputFlag(profile, "--svg", options->svg_path,
                "Where to draw the crossovers; empty for nowhere")
      ->capture_default_str();
  profile.add_flag("--json", options->json, "Print the profile instead of a table");
  AddExamples(profile, {"canvass profile --model HuggingFaceTB/SmolLM2-135M-Instruct --seconds 60",
                        "canvass profile --server 127.0.0.1:50051 --svg live.svg"});
  return {&profile, [=] {
            cluster->Complete(options->client);
            return ShowProfile(*options);
          }};
}

}  // namespace canvass
