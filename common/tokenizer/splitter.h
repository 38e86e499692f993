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
  static absl::StatusOr<Splitter> Create(std::string_view pattern);

  // Replaces each piece with its matches and the gaps between them. Pieces must be valid UTF-8.
  absl::Status Split(std::vector<std::string_view>& pieces) const;

 private:
  explicit Splitter(pcre2_real_code_8* code);

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace canvass
