#include "cli/ask.h"
#include "cli/batch/batch.h"
#include "cli/profile/profile.h"
#include "cli/serve.h"
#include "common/flags.h"
#include "common/program.h"
#include "common/resources.h"

namespace canvass {
namespace {

// Adds the flags of `group` that were given, for a child process to read again.
void PassOn(const CLI::App& group, std::vector<std::string>& flags) {
  for (const CLI::Option* option : group.get_options()) {
    if (option->count() > 0) flags.push_back(option->get_name() + "=" + option->as<std::string>());
  }
}

// The flags of a command that can run its own scheduler and workers.
class ClusterFlags {
 public:
  explicit ClusterFlags(CLI::App& command)
      : worker_group_(AddWorkerFlags(command, worker_)),
        limit_group_(AddLimitFlags(command, limits_)) {}

  void AddWorkersFlag(CLI::App& command) {
    workers_flag_ = command
                        .add_option("--workers", num_workers_,
                                    "How many workers, each with its own copy of the model")
                        ->check(CLI::Range(1, 256).description(""))
                        ->capture_default_str();
  }

  // With --server, --model picks one of its models and the other flags would do nothing.
  CLI::Option* AddServerFlag(CLI::App& command, ClientOptions& options) {
    CLI::Option* server = command.add_option(
        "--server", options.server, "Use the server at HOST:PORT instead of loading a model");
    if (workers_flag_ != nullptr) workers_flag_->excludes(server);
    for (CLI::App* group : {worker_group_, limit_group_}) {
      for (CLI::Option* option : group->get_options()) {
        const bool harmless = option == group->get_help_ptr() || !option->get_envname().empty();
        if (option->get_name() != "--model" && !harmless) option->excludes(server);
      }
    }
    CLI::App* connection = AddConnectionFlags(command, options.connection);
    for (CLI::Option* option : connection->get_options()) {
      if (option != connection->get_help_ptr()) option->needs(server);
    }
    return server;
  }

  // These two are for after parsing.
  ClusterOptions Cluster() const {
    ClusterOptions options{.num_workers = num_workers_};
    PassOn(*limit_group_, options.scheduler_flags);
    PassOn(*worker_group_, options.worker_flags);
    if (worker_group_->count("--threads") == 0) {
      options.worker_flags.push_back(absl::StrCat("--threads=", DefaultThreads(num_workers_)));
    }
    if (worker_group_->count("--cache-size") == 0) {
      options.worker_flags.push_back(
          absl::StrCat("--cache-size=", DefaultCacheBytes(num_workers_)));
    }
    return options;
  }

  void Complete(ClientOptions& options) const {
    options.model = worker_group_->count("--model") > 0 ? worker_.model : "";
    options.cluster = Cluster();
    options.cluster.scheduler_flags.emplace_back("--log-requests=none");
    options.limits = limits_;
  }

 private:
  WorkerSettings worker_;
  RequestLimits limits_;
  int num_workers_ = 1;
  CLI::App* worker_group_;
  CLI::App* limit_group_;
  CLI::Option* workers_flag_ = nullptr;
};

class ServeFlags {
 public:
  explicit ServeFlags(CLI::App& serve) : cluster_(serve), log_format_(AddLogFlag(serve)) {
    const CLI::Validator port = CLI::Range(0, 65535).description("");
    serve.add_option("--host", options_.host, "The address to listen on")->capture_default_str();
    serve.add_option("--port", options_.port, "The gRPC port; 0 takes any free one")
        ->check(port)
        ->capture_default_str();
    serve
        .add_option("--http-port", options_.http_port,
                    "The HTTP port; by default 8080 if that is free")
        ->check(port);
    serve
        .add_option("--metrics-port", options_.metrics_port,
                    "A port for /metrics, /healthz and /readyz, with no TLS or key")
        ->check(port);
    cluster_.AddWorkersFlag(serve);
    groups_ = {AddServerFlags(serve, server_), AddSchedulerFlags(serve, scheduler_)};
  }

  const ServeOptions& Options() {
    ClusterOptions& cluster = options_.cluster = cluster_.Cluster();
    for (const CLI::App* group : groups_) PassOn(*group, cluster.scheduler_flags);
    for (auto* flags : {&cluster.scheduler_flags, &cluster.worker_flags}) {
      if (log_format_->count() > 0)
        flags->push_back("--log-format=" + log_format_->as<std::string>());
    }
    cluster.drain_seconds = scheduler_.drain_delay_seconds + server_.drain_seconds;
    return options_;
  }

 private:
  ServeOptions options_;
  ServerSettings server_;
  SchedulerSettings scheduler_;
  ClusterFlags cluster_;
  CLI::Option* log_format_;
  std::vector<CLI::App*> groups_;
};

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

void AddBatchFlags(CLI::App& batch, BatchOptions& options) {
  InputOptions& input = options.input;
  batch.add_option("file", input.path, "CSV or JSON Lines; - for standard input")->required();
  batch.add_option("--questions", options.questions_path,
                   "A System One request, or just its questions");
  batch
      .add_option("--state-columns", input.state_columns,
                  "The columns that make the state; by default all but the id")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B");
  batch.add_option("--id-column", input.id_column,
                   "The column to copy to the output; by default id");
  batch.add_option("-o,--output", options.output_path,
                   "A .csv, .tsv or .jsonl file; by default JSON Lines on standard output");
  batch.add_option(
      "--encoding", input.encoding,
      "Such as shift_jis; by default UTF-8, UTF-16 or Windows-1252, going by the bytes");
  batch
      .add_option_function<std::string>(
          "--delimiter",
          [&input](const std::string& name) {
            input.delimiter = name.size() == 1 ? name[0] : '\t';
          },
          "By default the one that fits the file")
      ->check(CLI::IsMember({",", ";", "|", ":", "\t", "\\t", "tab"}).description("CHAR|tab"));
  batch.add_option("--concurrency", options.concurrency, "The most rows in progress at once")
      ->check(CLI::Range(1, 4096).description(""))
      ->capture_default_str();
  batch.footer(
      "Example:\n  canvass batch tickets.csv --questions q.json --state-columns subject,body -o "
      "out.csv");
}

absl::Status Main(int argc, char** argv) {
  CLI::App app("Answers typed questions about a text with probabilities from a language model.");
  app.require_subcommand(1);

  CLI::App& serve = *app.add_subcommand("serve", "Run a scheduler and its workers");
  ServeFlags serve_flags(serve);

  CLI::App& ask = *app.add_subcommand("ask", "Ask questions about one state");
  AskOptions ask_options;
  AddAskFlags(ask, ask_options);
  ClusterFlags ask_flags(ask);
  ask_flags.AddServerFlag(ask, ask_options.client);

  CLI::App& batch = *app.add_subcommand("batch", "Ask questions about each row of a file");
  BatchOptions batch_options;
  AddBatchFlags(batch, batch_options);
  ClusterFlags batch_flags(batch);
  batch_flags.AddWorkersFlag(batch);
  batch_flags.AddServerFlag(batch, batch_options.client);

  CLI::App& profile =
      *app.add_subcommand("profile", "Time the strategies and show where each is quickest");
  ProfileOptions profile_options;
  ClusterFlags profile_flags(profile);
  profile.add_option("--seconds", profile_options.seconds, "How long to measure for")
      ->check(Seconds(1))
      ->capture_default_str()
      ->excludes(profile_flags.AddServerFlag(profile, profile_options.client));
  profile
      .add_option("--svg", profile_options.svg_path,
                  "Where to draw the crossovers; empty for nowhere")
      ->capture_default_str();
  profile.add_flag("--json", profile_options.json, "Print the profile instead of a table");

  ParseFlags(app, argc, argv);
  if (serve.parsed()) return Serve(serve_flags.Options());
  if (ask.parsed()) {
    ask_flags.Complete(ask_options.client);
    return Ask(ask_options);
  }
  if (batch.parsed()) {
    batch_flags.Complete(batch_options.client);
    return RunBatch(batch_options);
  }
  profile_flags.Complete(profile_options.client);
  return ShowProfile(profile_options);
}

}  // namespace
}  // namespace canvass

int main(int argc, char** argv) {
  return canvass::RunProgram("canvass", [&] { return canvass::Main(argc, argv); });
}
