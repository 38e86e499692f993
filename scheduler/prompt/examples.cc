#include "scheduler/prompt/examples.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/text/unicode.h"

namespace canvass {
namespace {

// These are part of every format that has examples, so they can never change.
constexpr size_t kMaxItemBytes = 48;
constexpr size_t kMaxExamples = 100;
// The golden ratio and the square root of 2, less their whole parts, in 65,536ths.
constexpr uint16_t kFirstStride = 40503;
constexpr uint16_t kSecondStride = 27145;

// The comma of "1,000" and the colon of "10:30" separate nothing.
bool Separates(std::string_view text, size_t at) {
  if (absl::StrContains("()\n", text[at])) return true;
  return absl::StrContains(",;:", text[at]) &&
         (at + 1 == text.size() || absl::ascii_isspace(text[at + 1]));
}

bool IsQualified(std::string_view description, std::span<const std::string> qualifiers) {
  std::string words = absl::StrCat(" ", FoldCase(description));
  std::ranges::replace_if(words, [](char c) { return c == '(' || c == '\n'; }, ' ');
  return std::ranges::any_of(
      qualifiers, [&](const std::string& word) { return absl::StrContains(words, word); });
}

// It is empty unless the description is a list of short items.
std::vector<std::string_view> ItemsOf(const Question::Outcome& option,
                                      std::span<const std::string> qualifiers) {
  const std::string_view text = option.description;
  if (option.name.size() > kMaxItemBytes) return {};
  std::vector<std::string_view> items;
  for (size_t start = 0, at = 0; at <= text.size(); ++at) {
    if (at < text.size() && !Separates(text, at)) continue;
    const std::string_view item = absl::StripAsciiWhitespace(text.substr(start, at - start));
    if (item.size() > kMaxItemBytes || items.size() > kMaxExamples) return {};
    if (!item.empty() && item != ".") items.push_back(item);
    start = at + 1;
  }
  if (IsQualified(text, qualifiers)) items.clear();
  return items;
}

std::vector<Example> Spread(std::span<const Example> examples, uint16_t stride) {
  std::vector<size_t> order(examples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return static_cast<uint16_t>((i + 1) * stride); });
  std::vector<Example> spread;
  spread.reserve(order.size());
  for (const size_t i : order) spread.push_back(examples[i]);
  return spread;
}

}  // namespace

ExampleRounds FindExamples(std::span<const Question::Outcome* const> listed,
                           std::span<const std::string> qualifiers) {
  std::vector<Example> whole;
  std::vector<Example> itemised;
  for (const Question::Outcome* option : listed) {
    const Example own{option->description.empty() ? option->name : option->description,
                      whole.size()};
    whole.push_back(own);
    const std::vector<std::string_view> items = ItemsOf(*option, qualifiers);
    if (items.empty()) itemised.push_back(own);
    for (const std::string_view item : items) itemised.push_back({item, own.place});
  }
  const std::vector<Example>& examples = itemised.size() <= kMaxExamples ? itemised : whole;
  ExampleRounds rounds{Spread(examples, kFirstStride)};
  if (examples.size() <= kMaxExamples) rounds.second = Spread(examples, kSecondStride);
  return rounds;
}

}  // namespace canvass
