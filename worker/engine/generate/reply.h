// Turns generated tokens into text, and says when to stop.
#pragma once

#include <string>

#include "worker/engine/generate/generation.h"

namespace canvass {

// Text is held back while it may be part of a character or the start of a stop text. Bytes that are
// not UTF-8 become U+FFFD.
class Reply {
 public:
  // `output` must outlive this.
  Reply(Generation generation, int max_tokens, JobOutput& output)
      : generation_(std::move(generation)), max_tokens_(max_tokens), output_(output) {}

  // Does nothing once ended. A stop token is among the tokens, but is not in the text.
  void Add(Token token);
  // Ends the text where it is, as a stop token would.
  void Stop();
  bool ended() const { return output_.stopped || std::ssize(output_.tokens) == max_tokens_; }

 private:
  size_t HeldForStop() const;
  void Release(size_t length);

  const Generation generation_;
  const int max_tokens_;
  JobOutput& output_;
  std::string pending_;
};

}  // namespace canvass
