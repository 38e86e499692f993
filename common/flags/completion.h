// Shell completion, written from the flags themselves.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

namespace canvass {

// A script for "bash", "zsh" or "fish". It completes commands, flags, and the values of flags that
// have a fixed set; anything else completes as a file name.
std::string CompletionScript(CLI::App& app, const std::string& shell);

}  // namespace canvass
