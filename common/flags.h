// The flags that several programs share. Only a main.cc includes this, since CLI11 compiles slowly.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "common/settings.h"

namespace canvass {

inline CLI::Validator Positive() { return CLI::Range(1, 1 << 30).description(""); }

inline void AddServerFlags(CLI::App& app, ServerSettings& settings) {
  app.add_option("--listen", settings.address, "HOST:PORT or unix:PATH")->capture_default_str();
  app.add_option("--ready-fd", settings.ready_fd,
                 "Write the address to this file descriptor once ready");
}

// Returns the group of flags that it adds, as AddLimitFlags does.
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
  return group;
}

inline CLI::App* AddLimitFlags(CLI::App& app, RequestLimits& limits) {
  CLI::App* group = app.add_option_group("Limits");
  group->add_option("--max-options", limits.max_options, "The most options in a choice question")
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
