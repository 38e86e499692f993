// Flags from CANVASS_* environment variables.
#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/config/options.h"

namespace canvass {
namespace {

bool IsServer(const CLI::Option* flag) { return flag->check_lname("server"); }
bool IsGiven(const CLI::Option* flag) { return flag->count() > 0; }

bool TakesVariable(const CLI::Option& flag) {
  for (const char* name : {"help", "version", "completion", "no-env"}) {
    if (flag.check_lname(name)) return false;
  }
  const auto absent_server = [](const CLI::Option* f) { return IsServer(f) && !IsGiven(f); };
  return !IsGiven(&flag) && std::ranges::none_of(flag.get_excludes(), IsGiven) &&
         std::ranges::none_of(flag.get_needs(), absent_server);
}

void ReadVariable(CLI::Option& flag) {
  const std::string name =
      "CANVASS_" + absl::AsciiStrToUpper(absl::StrReplaceAll(flag.get_lnames()[0], {{"-", "_"}}));
  const char* found = std::getenv(name.c_str());
  const std::string_view value = found == nullptr ? "" : found;
  // Kubernetes sets CANVASS_PORT=tcp://... in every pod beside a Service named canvass.
  if (value.empty() || (name.ends_with("_PORT") && value.starts_with("tcp://"))) return;
  if (flag.get_expected_max() > 1 && flag.get_delimiter() == '\0') {
    for (const auto item : absl::StrSplit(value, absl::ByAsciiWhitespace(), absl::SkipEmpty())) {
      flag.add_result(std::string(item));
    }
  } else {
    flag.add_result(std::string(value));
  }
  try {
    flag.run_callback();
  } catch (const CLI::ParseError& error) {
    throw CLI::ValidationError(name, error.what());
  }
}

}  // namespace

void ReadVariables(CLI::App& app) {
  std::vector<CLI::Option*> flags = FlagsOf(app);
  // --server decides which of the others apply.
  std::ranges::stable_partition(flags, IsServer);
  for (CLI::Option* flag : flags) {
    if (TakesVariable(*flag)) ReadVariable(*flag);
  }
  for (CLI::App* command : app.get_subcommands()) ReadVariables(*command);
}

}  // namespace canvass
