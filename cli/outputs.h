// The rule for what a command writes: never over an input, and over finished work only with
// finished work.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace canvass {

// These declare flags that name what a command writes. Any other argument that names a file counts
// as an input.
CLI::Option* AddOutputFlag(CLI::App& command, const std::string& name, std::string& path,
                           const std::string& help);
CLI::Option* AddOutputFolderFlag(CLI::App& command, const std::string& name, std::string& path,
                                 const std::string& help);

// For after parsing and before any work. Refuses an output that cannot be written, or that is an
// input or another output under any name. Standard input and output count too.
absl::Status CheckOutputs(CLI::App& command);

// Where work for `path` is kept while it is not whole.
std::string PartialPath(const std::string& path);

// Whether work may be put at `path`. Work in which some rows failed replaces nothing.
bool MayReplace(const std::string& path, bool whole);

// Writes to `path`, or else to its partial path, with a line in the log.
absl::Status WriteResult(const std::string& path, std::string_view contents, bool whole);

}  // namespace canvass
