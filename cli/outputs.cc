#include "cli/outputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "absl/strings/match.h"
#include "common/base/file.h"
#include "common/base/status.h"

namespace canvass {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOutputFile = "OUTPUT";
constexpr const char* kOutputFolder = "FOLDER";

struct NamedPath {
  std::string name;  // For messages.
  std::string path;
};

bool SameFile(const std::string& first, const std::string& second) {
  struct stat one{}, other{};
  return stat(first.c_str(), &one) == 0 && stat(second.c_str(), &other) == 0 &&
         (S_ISREG(one.st_mode) || S_ISDIR(one.st_mode)) && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

// Whether `path` is one of the files that make the model or adapter in `folder`.
bool IsPartOf(const fs::path& path, const std::string& folder) {
  const std::string name = path.filename();
  const auto has = [&](const char* part) { return absl::StrContains(name, part); };
  return SameFile(path, fs::path(folder) / name) &&
         std::ranges::any_of(std::array{"config.json", "tokenizer", "template", ".safetensors",
                                        "canvass.json", "vocab.json", "merges.txt"},
                             has);
}

fs::path Resolved(const std::string& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(FollowLinks(path)), error);
}

absl::Status CheckWritable(const std::string& path, bool folder) {
  std::error_code error;
  const auto refuse = [&] { return absl::ErrnoToStatus(errno, "cannot write " + path); };
  if (fs::exists(path, error)) {
    if (fs::is_directory(path, error) != folder)
      return Invalid("cannot write ", path, folder ? ": it is not a folder" : ": it is a folder");
    if (access(path.c_str(), W_OK) != 0) return refuse();
    if (IsStream(path)) return absl::OkStatus();
  }
  fs::path parent = fs::absolute(FollowLinks(path)).parent_path();
  while (!fs::exists(parent, error) && parent.has_relative_path()) parent = parent.parent_path();
  return access((parent / ".").c_str(), W_OK) == 0 ? absl::OkStatus() : refuse();
}

absl::Status CheckAgainst(const NamedPath& output, const std::vector<NamedPath>& inputs) {
  for (const NamedPath& input : inputs) {
    if (SameFile(output.path, input.path) || IsPartOf(output.path, input.path))
      return Invalid("the output would overwrite ", input.name, "; give ", output.name,
                     " another path");
  }
  return absl::OkStatus();
}

}  // namespace

CLI::Option* AddOutputFlag(CLI::App& command, const std::string& name, std::string& path,
                           const std::string& help, bool folder) {
  return command.add_option(name, path, help)->type_name(folder ? kOutputFolder : kOutputFile);
}

absl::Status CheckOutputs(CLI::App& command) {
  std::vector<NamedPath> inputs, outputs;
  for (const CLI::Option* option : command.get_options()) {
    const std::string type = option->get_type_name();
    if (type != kOutputFile && type != kOutputFolder) {
      for (const std::string& value : option->results())
        inputs.push_back(value == "-" ? NamedPath{"standard input", "/dev/stdin"}
                                      : NamedPath{value, value});
    } else if (const auto path = option->as<std::string>(); !path.empty()) {
      CANVASS_RETURN_IF_ERROR(CheckWritable(path, type == kOutputFolder));
      outputs.push_back({option->get_name(), path});
    }
  }
  CANVASS_RETURN_IF_ERROR(CheckAgainst({"standard output", "/dev/stdout"}, inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, path] = outputs[i];
    CANVASS_RETURN_IF_ERROR(CheckAgainst(outputs[i], inputs));
    for (const NamedPath& other : std::span(outputs).first(i)) {
      if (SameFile(path, other.path) || (!IsStream(path) && Resolved(path) == Resolved(other.path)))
        return Invalid(name, " would overwrite ", other.path, ", which ", other.name, " names too");
    }
  }
  return absl::OkStatus();
}

}  // namespace canvass
