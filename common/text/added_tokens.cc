#include "common/text/added_tokens.h"

#include "common/text/unicode.h"

namespace canvass {
namespace {

// Each is empty if there is no such character.
std::string_view CharacterAt(std::string_view text, size_t begin) {
  size_t end = std::min(begin + 1, text.size());
  while (end < text.size() && IsContinuationByte(text[end])) ++end;
  return text.substr(begin, end - begin);
}

std::string_view CharacterBefore(std::string_view text, size_t end) {
  size_t begin = end == 0 ? 0 : end - 1;
  while (begin > 0 && IsContinuationByte(text[begin])) --begin;
  return text.substr(begin, end - begin);
}

}  // namespace

void AddedTokens::Add(const std::string& content, Entry entry) {
  if (content.empty()) return;
  entries_.emplace(content, entry);
  lengths_[static_cast<unsigned char>(content[0])].insert(content.size());
}

std::optional<AddedTokens::Match> AddedTokens::FindFirst(std::string_view text, size_t from) const {
  for (size_t at = from; at < text.size(); ++at) {
    for (const size_t length : lengths_[static_cast<unsigned char>(text[at])]) {
      if (length > text.size() - at) continue;
      const auto found = entries_.find(text.substr(at, length));
      if (found == entries_.end()) continue;
      const Entry& entry = found->second;
      Match match{at, at + length, entry.id};
      if (entry.single_word && (IsWordCharacter(CharacterBefore(text, match.begin)) ||
                                IsWordCharacter(CharacterAt(text, match.end)))) {
        at = match.end - 1;
        break;
      }
      while (entry.strips_left && match.begin > from &&
             IsWhiteSpace(CharacterBefore(text, match.begin)))
        match.begin -= CharacterBefore(text, match.begin).size();
      while (entry.strips_right && IsWhiteSpace(CharacterAt(text, match.end)))
        match.end += CharacterAt(text, match.end).size();
      return match;
    }
  }
  return std::nullopt;
}

}  // namespace canvass
