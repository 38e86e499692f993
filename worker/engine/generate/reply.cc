#include "worker/engine/generate/reply.h"

#include <algorithm>
#include <bit>

#include "common/base/json.h"
#include "common/base/quote.h"

namespace canvass {

void Reply::Add(Token token) {
  if (ended()) return;
  output_.tokens.push_back(token);
  output_.stopped = std::ranges::count(generation_.stop_tokens, token) > 0 ||
                    std::ranges::count(generation_.end_tokens, token) > 0;
  if (!output_.stopped && token < std::ssize(generation_.spellings))
    pending_ += generation_.spellings[token];

  size_t stop = std::string::npos;
  for (const std::string& text : generation_.stop_texts) stop = std::min(stop, pending_.find(text));
  if (stop != std::string::npos) {
    pending_.resize(stop);
    output_.stopped = true;
  }
  Release(pending_.size() - (ended() ? 0 : HeldForStop()));
}

void Reply::Stop() {
  output_.stopped = true;
  Release(pending_.size());
}

size_t Reply::HeldForStop() const {
  size_t held = 0;
  for (const std::string_view text : generation_.stop_texts) {
    for (size_t length = held + 1; length < text.size(); ++length) {
      if (pending_.ends_with(text.substr(0, length))) held = length;
    }
  }
  return held;
}

void Reply::Release(size_t length) {
  // A character whose first byte announces more than has come is held back.
  for (size_t back = 1;
       !ended() && length == pending_.size() && back <= std::min<size_t>(3, length); ++back) {
    if (std::cmp_greater(std::countl_one(static_cast<unsigned char>(pending_[length - back])),
                         back))
      length -= back;
  }
  // The JSON library turns what is not UTF-8 into U+FFFD, as tokenizers do.
  output_.text += Json::parse(JsonString(pending_.substr(0, length))).get<std::string>();
  pending_.erase(0, length);
}

}  // namespace canvass
