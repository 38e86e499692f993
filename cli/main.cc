#include "cli/ask.h"
#include "cli/supervisor.h"
#include "common/flags.h"
#include "common/program.h"
#include "common/resources.h"
#include "common/status.h"

namespace canvass {
namespace {

// The flags of a command that can run its own scheduler and workers.
class ClusterFlags {
 public:
  explicit ClusterFlags(CLI::App& command)
      : worker_group_(AddWorkerFlags(command, worker_)),
        limit_group_(AddLimitFlags(command, limits_)) {}

  ClusterOptions Options(std::string address, int num_workers) const {
    ClusterOptions options{std::move(address), num_workers, Given(*limit_group_),
                           Given(*worker_group_)};
    if (worker_group_->count("--threads") == 0) {
      options.worker_flags.push_back(absl::StrCat("--threads=", DefaultThreads(num_workers)));
    }
    if (worker_group_->count("--cache-size") == 0) {
      options.worker_flags.push_back(absl::StrCat("--cache-size=", DefaultCacheBytes(num_workers)));
    }
    return options;
  }

  // With --server, --model picks one of its models and the other flags would do nothing.
  void ExcludeAllButModel(CLI::Option* server) const {
    for (CLI::App* group : {worker_group_, limit_group_}) {
      for (CLI::Option* option : group->get_options()) {
        if (option->get_name() != "--model" && option != group->get_help_ptr())
          option->excludes(server);
      }
    }
  }

  std::string GivenModel() const {
    return worker_group_->count("--model") > 0 ? worker_.model : "";
  }
  const RequestLimits& limits() const { return limits_; }

 private:
  static std::vector<std::string> Given(const CLI::App& group) {
    std::vector<std::string> flags;
    for (const CLI::Option* option : group.get_options()) {
      if (option->count() > 0)
        flags.push_back(option->get_name() + "=" + option->as<std::string>());
    }
    return flags;
  }

  WorkerSettings worker_;
  RequestLimits limits_;
  CLI::App* worker_group_;
  CLI::App* limit_group_;
};

absl::Status Serve(const ClusterOptions& options) {
  Supervisor supervisor;
  const absl::Status started = supervisor.Start(options);
  if (!started.ok()) return absl::IsCancelled(started) ? absl::OkStatus() : started;
  Log("serving gRPC on ", supervisor.address());
  supervisor.Supervise();
  return absl::OkStatus();
}

void AddAskFlags(CLI::App& ask, AskOptions& options) {
  ask.add_option("request", options.request_path,
                 "A System One request in JSON; - for standard input");
  ask.add_option("--state", options.state, "The text that the questions are about");
  const auto add_question = [&](const std::string& flag, const char* form, const char* help) {
    ask.add_option_function<std::string>(
           flag,
           [&options, flag](const std::string& value) {
             options.questions.push_back({flag, value});
           },
           help)
        ->trigger_on_parse()
        ->type_name(form);
  };
  add_question("--yes-no", "QUESTION", "A yes/no question; each kind of question may be repeated");
  add_question("--choice", "QUESTION=A,B,C", "A question and its options");
  add_question("--score", "QUESTION=LOW,...,HIGH", "A question and its levels");
  ask.add_option("--strategy", options.strategy, "auto, fork_kv or single_pass");
  ask.add_option("--consistency", options.consistency, "exact, isolated or joint");
  ask.add_flag("--json", options.json, "Print a System One response instead of a table");
  ask.footer(
      "Example:\n  canvass ask --state 'My card was charged twice.' --yes-no 'Is this a "
      "complaint?' "
      "--choice 'Which team?=billing,shipping'");
}

absl::Status Main(int argc, char** argv) {
  CLI::App app("Answers typed questions about a text with probabilities from a language model.");
  app.require_subcommand(1);

  CLI::App& serve = *app.add_subcommand("serve", "Run a scheduler and its workers");
  std::string host = "127.0.0.1";
  int port = 50051;
  int num_workers = 1;
  serve.add_option("--host", host, "The address to listen on")->capture_default_str();
  serve.add_option("--port", port, "The gRPC port; 0 takes any free one")
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
  serve
      .add_option("--workers", num_workers, "How many workers, each with its own copy of the model")
      ->check(CLI::Range(1, 256).description(""))
      ->capture_default_str();
  ClusterFlags serve_flags(serve);

  CLI::App& ask = *app.add_subcommand("ask", "Ask questions about one state");
  AskOptions options;
  AddAskFlags(ask, options);
  CLI::Option* server = ask.add_option("--server", options.server,
                                       "Ask the server at HOST:PORT instead of loading a model");
  ClusterFlags ask_flags(ask);
  ask_flags.ExcludeAllButModel(server);

  ParseFlags(app, argc, argv);
  if (serve.parsed()) return Serve(serve_flags.Options(HostPort(host, port), num_workers));
  options.model = ask_flags.GivenModel();
  options.cluster = ask_flags.Options("", 1);
  options.limits = ask_flags.limits();
  return Ask(options);
}

}  // namespace
}  // namespace canvass

int main(int argc, char** argv) {
  return canvass::RunProgram("canvass", [&] { return canvass::Main(argc, argv); });
}
