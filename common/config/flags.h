// The flags that several programs share. Each function that adds a group of flags returns it.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "common/base/log.h"
#include "common/config/settings.h"

namespace canvass {

CLI::Validator Positive();
CLI::Validator PlainName();

// A flag for a number from `least` to `most`. Help shows its default, if that is such a number.
template <typename Number>
CLI::Option* AddNumber(CLI::App& app, const std::string& flag, Number& value, double least,
                       double most, const std::string& help) {
  CLI::Option* option = app.add_option(flag, value, help);
  if (value >= least && value <= most) option->capture_default_str();
  return option->check(
      CLI::Range(static_cast<Number>(least), static_cast<Number>(most)).description(""));
}
inline constexpr double kMaxCount = 1 << 30;
inline constexpr double kMaxSeconds = 86400;

CLI::Option* AddLogFlag(CLI::App& app);
void AddListenFlags(CLI::App& app, ServerSettings& settings);
CLI::App* AddServerFlags(CLI::App& app, ServerSettings& settings);
// `prefix` starts each flag's name.
CLI::App* AddClientFlags(CLI::App& app, const std::string& title, const std::string& prefix,
                         ClientSettings& settings);
// How a command reaches a scheduler.
CLI::App* AddConnectionFlags(CLI::App& app, ClientSettings& settings);
CLI::App* AddSchedulerFlags(CLI::App& app, SchedulerSettings& settings);
CLI::Option* AddChatTemplateFlag(CLI::App& app, std::string& path);
CLI::Option* AddPromptFormatFlag(CLI::App& app, std::string& format);
CLI::App* AddWorkerFlags(CLI::App& app, WorkerSettings& settings);
CLI::App* AddLimitFlags(CLI::App& app, RequestLimits& limits);

// Command lines for the end of --help.
void AddExamples(CLI::App& app, const std::vector<std::string>& examples);

// Adds --version, --completion and --no-env, and parses. A flag that is not given is read from its
// variable: --cache-size from CANVASS_CACHE_SIZE.
// Exits with 0 after --help, --version or --completion, and with 2 after a usage error.
void ParseFlags(CLI::App& app, int argc, char** argv);

}  // namespace canvass
