#include "common/text/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <queue>

#include "absl/strings/str_format.h"

namespace canvass {
namespace {

constexpr Token kNone = -1;

}  // namespace

Bpe::Bpe(Vocabulary vocabulary, Unit unit, bool whole_words)
    : vocabulary_(std::move(vocabulary)),
      unit_(unit),
      whole_words_(whole_words),
      merges_whole_(vocabulary_.size()) {
  for (int byte = 0; byte < 256; ++byte) {
    Token& token = token_of_byte_[byte];
    token =
        unit == Unit::kByte || byte < 0x80 ? Find(std::string(1, static_cast<char>(byte))) : kNone;
    if (token == kNone && unit == Unit::kCharacter) token = Find(absl::StrFormat("<0x%02X>", byte));
  }
}

bool Bpe::CoversAllText() const { return std::ranges::count(token_of_byte_, kNone) == 0; }

std::vector<Token> Bpe::Units(std::string_view word) const {
  std::vector<Token> units;
  units.reserve(word.size());
  for (size_t at = 0; at < word.size();) {
    const auto byte = static_cast<unsigned char>(word[at]);
    // The first byte of a longer character starts with as many ones as the character has bytes.
    const int length = unit_ == Unit::kCharacter ? std::countl_one(byte) : 0;
    if (const Token whole = length > 1 ? Find(word.substr(at, length)) : kNone; whole != kNone) {
      units.push_back(whole);
      at += length;
      continue;
    }
    if (token_of_byte_[byte] != kNone) units.push_back(token_of_byte_[byte]);
    ++at;
  }
  return units;
}

Token Bpe::Find(std::string_view bytes) const {
  const auto found = vocabulary_.find(bytes);
  return found == vocabulary_.end() ? kNone : found->second;
}

void Bpe::AddMerge(const std::string& left, const std::string& right) {
  const std::pair parts(Find(left), Find(right));
  const Merge merge{.rank = num_merges_++, .result = Find(left + right)};
  if (parts.first != kNone && parts.second != kNone && merge.result != kNone) {
    merges_[parts] = merge;
  }
}

void Bpe::Encode(std::string_view word, std::vector<Token>& tokens) const {
  const Token whole = Find(word);
  std::atomic<bool>* known =
      whole >= 0 && whole < std::ssize(merges_whole_) ? &merges_whole_[whole] : nullptr;
  if ((whole != kNone && whole_words_) || (known != nullptr && *known)) {
    tokens.push_back(whole);
    return;
  }
  const size_t before = tokens.size();
  AppendMerged(word, tokens);
  if (known != nullptr && tokens.size() == before + 1 && tokens.back() == whole) *known = true;
}

void Bpe::AppendMerged(std::string_view word, std::vector<Token>& tokens) const {
  // A linked list. A merge keeps its left symbol and sets the right one to kNone.
  struct Symbol {
    Token token;
    int previous;
    int next;
  };
  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  for (const Token unit : Units(word)) {
    const int index = static_cast<int>(symbols.size());
    symbols.push_back({unit, index - 1, index + 1});
  }
  const int end = static_cast<int>(symbols.size());

  const auto merge_at = [&](int left) -> const Merge* {
    if (left < 0 || symbols[left].next == end) return nullptr;
    const auto found = merges_.find({symbols[left].token, symbols[symbols[left].next].token});
    return found == merges_.end() ? nullptr : &found->second;
  };
  using Candidate = std::pair<int, int>;  // Rank, then position: the leftmost wins a tie.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](int left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };

  for (int i = 0; i < end; ++i) consider(i);
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // A neighbour has merged since.
    Symbol& right = symbols[symbols[left].next];
    symbols[left].token = merge->result;
    symbols[left].next = right.next;
    if (right.next != end) symbols[right.next].previous = left;
    right.token = kNone;
    consider(symbols[left].previous);
    consider(left);
  }
  for (int i = 0; i != end; i = symbols[i].next) tokens.push_back(symbols[i].token);
}

}  // namespace canvass
