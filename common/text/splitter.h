// Cuts text into the words that BPE merges within.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

struct pcre2_real_code_8;

namespace canvass {

// Isolates each match of a regular expression. Thread-safe.
class Splitter {
 public:
  // `pattern` is in the dialect of tokenizer.json.
  static absl::StatusOr<Splitter> Create(std::string_view pattern, bool keeps_gaps = true);

  // Replaces each piece with its matches, and the gaps if it keeps them. Pieces must be valid
  // UTF-8.
  absl::Status Split(std::vector<std::string_view>& pieces) const;

 private:
  Splitter(pcre2_real_code_8* code, bool keeps_gaps);

  std::shared_ptr<pcre2_real_code_8> code_;
  bool keeps_gaps_;
};

}  // namespace canvass
