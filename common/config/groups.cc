#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/log.h"
#include "common/config/flags.h"
#include "common/model/measured_models.h"

namespace canvass {
namespace {

// `prefix` starts each flag's name.
void AddCertificateFlags(CLI::App& app, const std::string& prefix, TlsFiles& files) {
  CLI::Option* cert =
      app.add_option(prefix + "tls-cert", files.cert, "Our certificate chain, in PEM");
  CLI::Option* key = app.add_option(prefix + "tls-key", files.key, "Its private key");
  cert->needs(key);
  key->needs(cert);
}

// Gives the fault, if there is one.
std::string CheckOrigin(const std::string& origin) {
  const size_t scheme = origin.find("://");
  const bool fine = scheme != std::string::npos && scheme + 3 < origin.size() &&
                    origin.find('/', scheme + 3) >= origin.size() - 1 &&
                    origin.find('*') == std::string::npos;
  return fine || origin == "*" ? "" : "expected SCHEME://HOST[:PORT] with no path, or * alone";
}

}  // namespace

CLI::Validator Positive() { return CLI::Range(1, 1 << 30).description(""); }

CLI::Validator PlainName() {
  const auto check = [](const std::string& name) {
    const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("._-", c); };
    return name.size() <= 64 && std::ranges::all_of(name, plain)
               ? ""
               : "a name takes up to 64 letters, digits and the signs . _ -";
  };
  return {check, ""};
}

CLI::Option* AddLogFlag(CLI::App& app) {
  return app
      .add_option_function<std::string>(
          "--log-format", [](const std::string& format) { SetJsonLogs(format == "json"); },
          "How to write standard error; text by default")
      ->check(CLI::IsMember({"text", "json"}));
}

void AddListenFlags(CLI::App& app, ServerSettings& settings) {
  app.add_option("--listen", settings.address, "HOST:PORT or unix:PATH")->capture_default_str();
  app.add_option("--metrics-listen", settings.metrics_address,
                 "HOST:PORT for /metrics, /healthz and /readyz, with no TLS or key");
  app.add_option("--ready-fd", settings.ready_fd,
                 "Write the address to this file descriptor once ready");
  AddLogFlag(app);
}

CLI::App* AddServerFlags(CLI::App& app, ServerSettings& settings) {
  CLI::App* group = app.add_option_group("Server");
  group->add_option(
      "--api-keys", settings.api_keys_file,
      "A file of the keys that callers may use, one a line; reloaded when it changes");
  group->add_flag("--make-key", settings.make_key, "If that file is missing, write a new key to it")
      ->needs("--api-keys");
  group
      ->add_flag("--no-auth", settings.no_auth,
                 "Let anyone in, even on an address that other machines can reach")
      ->excludes("--api-keys");
  group
      ->add_option("--allow-origin", settings.allowed_origins,
                   "A site whose pages may call the server, such as https://app.example.com, or *")
      ->delimiter(',')
      ->check(CheckOrigin);
  AddCertificateFlags(*group, "--", settings.tls);
  group
      ->add_option("--tls-client-ca", settings.tls.ca, "Require client certificates signed by this")
      ->needs("--tls-cert");
  AddNumber(*group, "--max-connection-age", settings.max_connection_age_seconds, 0, kMaxSeconds,
            "Seconds after which a gRPC client is asked to reconnect; by default never")
      ->default_str("");
  AddNumber(*group, "--stall-timeout", settings.stall_seconds, 0.1, kMaxSeconds,
            "Seconds that a gRPC caller may take to send or to read one message");
  AddNumber(*group, "--drain-timeout", settings.drain_seconds, 0, kMaxSeconds,
            "Seconds that admitted requests get to finish after SIGTERM");
  return group;
}

CLI::App* AddClientFlags(CLI::App& app, const std::string& title, const std::string& prefix,
                         ClientSettings& settings) {
  CLI::App* group = app.add_option_group(title);
  group->add_option(prefix + "api-key-file", settings.api_key_file,
                    "A file that holds the key to send");
  group->add_flag(prefix + "tls", settings.tls, "Use TLS; the flags below imply it");
  group->add_option(prefix + "tls-ca", settings.files.ca, "Trust this authority, not the system's");
  group->add_option(prefix + "tls-name", settings.server_name,
                    "The name to expect in the server's certificate");
  AddCertificateFlags(*group, prefix, settings.files);
  return group;
}

CLI::App* AddConnectionFlags(CLI::App& app, ClientSettings& settings) {
  if (const char* key = std::getenv("CANVASS_API_KEY")) settings.api_key = key;
  return AddClientFlags(app, "Connection (the key may also be in CANVASS_API_KEY)", "--", settings);
}

CLI::App* AddSchedulerFlags(CLI::App& app, SchedulerSettings& settings) {
  CLI::App* group = app.add_option_group("Scheduler");
  group->add_option("--aliases", settings.aliases_file,
                    "A JSON object of alias to ID[@REVISION]; reloaded when it changes");
  group->add_option("--calibration", settings.calibration_paths,
                    "A file from `canvass calibrate`, or a folder of them; repeat for more. They "
                    "are reloaded when they change");
  AddNumber(*group, "--max-queued-tokens", settings.queue.max_tokens, 1, kMaxCount,
            "Per model; by default 10 seconds of work, and 8192 or more per worker");
  AddNumber(*group, "--max-queued-requests", settings.queue.max_requests, 1, kMaxCount,
            "Per model");
  AddNumber(*group, "--max-queue-wait", settings.queue.max_wait_seconds, 0, kMaxSeconds,
            "Seconds that a request may wait for a place in a full queue");
  group
      ->add_option("--request-memory", settings.request_memory_bytes,
                   "What all requests and replies in progress may take; 256MiB by default")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description("SIZE"))
      ->check(CLI::Range(int64_t{1} << 20, int64_t{1} << 50).description(""));
  AddNumber(*group, "--worker-timeout", settings.worker_timeout_seconds, 0.1, kMaxSeconds,
            "Seconds of silence after which a worker's requests go to another");
  AddNumber(*group, "--drain-delay", settings.drain_delay_seconds, 0, kMaxSeconds,
            "Seconds to go on serving after SIGTERM, while reporting not ready");
  group->add_option("--log-requests", settings.log_requests, "Which requests get a log line")
      ->check(CLI::IsMember({"all", "errors", "none"}))
      ->capture_default_str();
  return group;
}

CLI::Option* AddChatTemplateFlag(CLI::App& app, std::string& path) {
  return app.add_option("--chat-template", path,
                        "A Jinja file to use in place of the model's template, or none");
}

CLI::Option* AddPromptFormatFlag(CLI::App& app, std::string& format) {
  return app.add_option("--prompt-format", format,
                        "A version of the wording, or a file with your own; by default the "
                        "latest. A calibration or an adapter keeps its own");
}

CLI::App* AddWorkerFlags(CLI::App& app, WorkerSettings& settings) {
  CLI::App* group = app.add_option_group("Model");
  group->add_option("--model", settings.model,
                    "A Hugging Face ID[@REVISION], or a folder; by default that of the calibration "
                    "or the adapter, or " +
                        std::string(kDefaultModel));
  AddChatTemplateFlag(*group, settings.chat_template);
  group->add_option("--adapter", settings.adapter,
                    "A folder with a LoRA adapter, from `canvass tune` or PEFT");
  group
      ->add_option("--adapter-name", settings.adapter_name,
                   "What requests call it; by default the folder's name")
      ->needs("--adapter")
      ->check(PlainName());
  group->add_option("--draft-model", settings.draft_model,
                    "A smaller model with the same tokenizer, to draft generations");
  AddNumber(*group, "--rotations", settings.rotations, 1, kMaxRotations,
            "The orders of a choice's options to average over, unless a request says");
  group->add_option("--device", settings.device, "auto, cpu or cuda[:N]")->capture_default_str();
  AddNumber(*group, "--tensor-parallel", settings.tensor_parallel, 1, 64,
            "How many ranks each worker splits the model over");
  group
      ->add_option("--dtype", settings.dtype,
                   "auto, f32, bf16 or int8; auto is int8 for a model measured to lose nothing by "
                   "it, and otherwise bf16 if the device has it")
      ->capture_default_str();
  AddNumber(*group, "--threads", settings.threads, 1, 4096,
            "Threads per worker; by default all usable CPUs");
  group
      ->add_option("--cache-size", settings.cache_bytes,
                   "Prefix cache per worker, such as 512MiB; by default a quarter of the memory, "
                   "up to 4GiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description("SIZE"));
  AddNumber(*group, "--pass-tokens", settings.pass_tokens, 1, kMaxCount,
            "The most tokens in one pass; by default 1024 on a CPU and 4096 on a GPU");
  group
      ->add_option("--diffusion", settings.diffusion,
                   "How a diffusion checkpoint attends, where its files don't say")
      ->check(CLI::IsMember({"auto", "none", "causal_prefix", "block_causal", "bidirectional"}))
      ->capture_default_str();
  AddNumber(*group, "--diffusion-block", settings.diffusion_block, 0, kMaxCount,
            "The tokens in a diffusion block; by default, or with 0, the model's")
      ->default_str("");
  AddNumber(*group, "--mask-id", settings.mask_id, -1, kMaxCount,
            "The id of the mask token; by default, or with -1, the model's")
      ->default_str("");
  group->add_flag("--plain-kernels", settings.plain_kernels, "Use libtorch, not the tuned kernels");
  group->add_option("--weights-dir", settings.weights_dir,
                    "Where int8 weights are kept, or none; by default ~/.cache/canvass/weights");
  group->add_option("--profile-dir", settings.profile_dir,
                    "Where profiles are kept; by default ~/.cache/canvass/profiles");
  AddNumber(*group, "--short-profile-seconds", settings.short_profile_seconds, 0, kMaxSeconds,
            "The time for a profile at start-up, if none is stored");
  AddNumber(*group, "--pass-timeout", settings.pass_timeout_seconds, 0, kMaxSeconds,
            "Seconds after which a pass counts as hung and the worker exits; by default "
            "60 plus ten times the slowest that the profile predicts")
      ->default_str("");
  return group;
}

CLI::App* AddLimitFlags(CLI::App& app, RequestLimits& limits) {
  CLI::App* group = app.add_option_group("Limits");
  AddNumber(*group, "--max-options", limits.max_options, 1, kMaxCount,
            "The most options in a choice question");
  AddNumber(*group, "--max-questions", limits.max_questions, 1, kMaxCount,
            "The most questions in a request");
  AddNumber(*group, "--max-request-tokens", limits.max_request_tokens, 1, kMaxCount,
            "The most tokens in a state and all its questions");
  return group;
}

}  // namespace canvass
