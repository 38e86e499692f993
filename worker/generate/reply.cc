#include "worker/generate/reply.h"

#include <algorithm>
#include <utility>

namespace canvass {
namespace {

struct Character {
  size_t length;  // What the first byte announces, or 0 if it cannot begin a character.
  size_t valid;   // The bytes that are in keeping with that: at least one.
};

// By table 3-7 of the Unicode standard. `bytes` must not be empty.
Character FirstCharacter(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {1, 1};
  if (lead < 0xc2 || lead > 0xf4) return {0, 1};
  Character character{.length = lead < 0xe0 ? 2U : lead < 0xf0 ? 3U : 4U, .valid = 1};
  unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (const unsigned char byte : bytes.substr(1, character.length - 1)) {
    if (byte < std::exchange(low, 0x80) || byte > std::exchange(high, 0xbf)) break;
    ++character.valid;
  }
  return character;
}

}  // namespace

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
  size_t at = 0;
  while (at < length) {
    const auto [whole, valid] = FirstCharacter(std::string_view(pending_).substr(at));
    if (valid < whole && at + valid == pending_.size() && !ended()) break;
    output_.text += valid == whole ? pending_.substr(at, valid) : "\uFFFD";
    at += valid;
  }
  pending_.erase(0, at);
}

}  // namespace canvass
