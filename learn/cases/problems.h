// Gathers what is wrong with a file, so that one run reports all of it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace canvass {

class Problems {
 public:
  void Add(int64_t line, std::string_view message);

  // OK if there are none. Otherwise it has a line for each kind, with its count and first lines.
  absl::Status Report(std::string_view file) const;

 private:
  struct Kind {
    int64_t count = 0;
    std::vector<int64_t> lines;
  };

  std::map<std::string, Kind> kinds_;  // By message.
  int64_t count_ = 0;
};

}  // namespace canvass
