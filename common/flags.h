// The flags that several programs share. Only a main.cc includes this, since CLI11 compiles slowly.
// Each function that adds a group of flags returns it.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "common/log.h"
#include "common/settings.h"

namespace canvass {

inline CLI::Validator Positive() { return CLI::Range(1, 1 << 30).description(""); }
inline CLI::Validator Seconds(double least = 0) {
  return CLI::Range(least, 86400.0).description("");
}

inline CLI::Option* AddLogFlag(CLI::App& app) {
  return app
      .add_option_function<std::string>(
          "--log-format", [](const std::string& format) { SetJsonLogs(format == "json"); },
          "How to write standard error; text by default")
      ->check(CLI::IsMember({"text", "json"}));
}

inline void AddListenFlags(CLI::App& app, ServerSettings& settings) {
  app.add_option("--listen", settings.address, "HOST:PORT or unix:PATH")->capture_default_str();
  app.add_option("--metrics-listen", settings.metrics_address,
                 "HOST:PORT for /metrics, /healthz and /readyz, with no TLS or key");
  app.add_option("--ready-fd", settings.ready_fd,
                 "Write the address to this file descriptor once ready");
  AddLogFlag(app);
}

// `prefix` starts each flag's name.
inline void AddCertificateFlags(CLI::App& app, const std::string& prefix, TlsFiles& files) {
  CLI::Option* cert =
      app.add_option(prefix + "tls-cert", files.cert, "Our certificate chain, in PEM");
  CLI::Option* key = app.add_option(prefix + "tls-key", files.key, "Its private key");
  cert->needs(key);
  key->needs(cert);
}

inline CLI::App* AddServerFlags(CLI::App& app, ServerSettings& settings) {
  CLI::App* group = app.add_option_group("Server");
  group->add_option(
      "--api-keys", settings.api_keys_file,
      "A file of the keys that callers may use, one a line; reloaded when it changes");
  AddCertificateFlags(*group, "--", settings.tls);
  group
      ->add_option("--tls-client-ca", settings.tls.ca, "Require client certificates signed by this")
      ->needs("--tls-cert");
  group
      ->add_option("--drain-timeout", settings.drain_seconds,
                   "Seconds that admitted requests get to finish after SIGTERM")
      ->check(Seconds())
      ->capture_default_str();
  return group;
}

inline CLI::App* AddClientFlags(CLI::App& app, const std::string& title, const std::string& prefix,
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

// How a command reaches a scheduler.
inline CLI::App* AddConnectionFlags(CLI::App& app, ClientSettings& settings) {
  if (const char* key = std::getenv("CANVASS_API_KEY")) settings.api_key = key;
  return AddClientFlags(app, "Connection (the key may also be in CANVASS_API_KEY)", "--", settings);
}

inline CLI::App* AddSchedulerFlags(CLI::App& app, SchedulerSettings& settings) {
  CLI::App* group = app.add_option_group("Scheduler");
  group->add_option("--aliases", settings.aliases_file,
                    "A JSON object of alias to ID[@REVISION]; reloaded when it changes");
  group
      ->add_option("--max-queued-tokens", settings.queue.max_tokens,
                   "Per model; by default 10 seconds of work, and 8192 or more per worker")
      ->check(Positive());
  group->add_option("--max-queued-requests", settings.queue.max_requests, "Per model")
      ->check(Positive())
      ->capture_default_str();
  group
      ->add_option("--worker-timeout", settings.worker_timeout_seconds,
                   "Seconds of silence after which a worker's requests go to another")
      ->check(Seconds(0.1))
      ->capture_default_str();
  group
      ->add_option("--drain-delay", settings.drain_delay_seconds,
                   "Seconds to go on serving after SIGTERM, while reporting not ready")
      ->check(Seconds())
      ->capture_default_str();
  group->add_option("--log-requests", settings.log_requests, "Which requests get a log line")
      ->check(CLI::IsMember({"all", "errors", "none"}))
      ->capture_default_str();
  return group;
}

inline CLI::App* AddWorkerFlags(CLI::App& app, WorkerSettings& settings) {
  CLI::App* group = app.add_option_group("Model");
  group->add_option("--model", settings.model, "A Hugging Face ID[@REVISION], or a folder")
      ->capture_default_str();
  group->add_option("--device", settings.device, "auto or cpu")->capture_default_str();
  group->add_option("--dtype", settings.dtype, "auto, f32 or bf16; auto is bf16 if the CPU has it")
      ->capture_default_str();
  group->add_option("--threads", settings.threads, "Threads per worker; by default all usable CPUs")
      ->check(CLI::Range(1, 4096).description(""));
  group
      ->add_option("--cache-size", settings.cache_bytes,
                   "Prefix cache per worker, such as 512MiB; by default a quarter of the memory, "
                   "up to 4GiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description("SIZE"));
  group->add_option("--pass-tokens", settings.pass_tokens, "The most tokens in one pass")
      ->check(Positive())
      ->capture_default_str();
  group->add_flag("--plain-kernels", settings.plain_kernels, "Use libtorch, not the tuned kernels");
  group
      ->add_option("--profile-dir", settings.profile_dir,
                   "Where profiles are kept; by default ~/.cache/canvass/profiles")
      ->envname("CANVASS_PROFILE_DIR");
  group
      ->add_option("--short-profile-seconds", settings.short_profile_seconds,
                   "The time for a profile at start-up, if none is stored")
      ->check(Seconds())
      ->capture_default_str()
      ->envname("CANVASS_SHORT_PROFILE_SECONDS");
  group
      ->add_option("--pass-timeout", settings.pass_timeout_seconds,
                   "Seconds after which a pass counts as hung and the worker exits; by default "
                   "60 plus ten times the slowest that the profile predicts")
      ->check(Seconds());
  return group;
}

inline CLI::App* AddLimitFlags(CLI::App& app, RequestLimits& limits) {
  CLI::App* group = app.add_option_group("Limits");
  group->add_option("--max-options", limits.max_options, "The most options in a choice question")
      ->check(Positive())
      ->capture_default_str();
  group->add_option("--max-questions", limits.max_questions, "The most questions in a request")
      ->check(Positive())
      ->capture_default_str();
  group
      ->add_option("--max-request-tokens", limits.max_request_tokens,
                   "The most tokens in a state and all its questions")
      ->check(Positive())
      ->capture_default_str();
  return group;
}

// Exits with 0 after --help or --version, and with 2 after a usage error.
inline void ParseFlags(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", "canvass " CANVASS_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
}

}  // namespace canvass
