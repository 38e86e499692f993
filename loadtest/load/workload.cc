#include "loadtest/load/workload.h"

#include <array>
#include <map>
#include <random>

#include "absl/strings/str_split.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

std::mt19937_64 Seeded(uint64_t a, uint64_t b, uint64_t c) {
  return std::mt19937_64(std::hash<std::string>()(absl::StrCat(a, " ", b, " ", c)));
}

std::string Words(std::mt19937_64& random, int count) {
  static constexpr std::array kWords = {
      "order",  "late",  "card", "help",  "price", "week",  "phone", "return",
      "broken", "box",   "pay",  "want",  "need",  "today", "again", "money",
      "back",   "call",  "shop", "wrong", "size",  "new",   "old",   "still",
      "never",  "thank", "you",  "the",   "my",    "was",   "not",   "and"};
  std::string text;
  for (int i = 0; i < count; ++i)
    absl::StrAppend(&text, i == 0 ? "" : " ", kWords[random() % kWords.size()]);
  return text;
}

}  // namespace

absl::StatusOr<LoadShape> ParseLoadShape(const std::string& text) {
  LoadShape shape{.name = text};
  const std::map<std::string_view, std::pair<int*, int>> fields = {
      // With their least values.
      {"state", {&shape.state, 0}},   {"questions", {&shape.questions, 1}},
      {"words", {&shape.words, 1}},   {"options", {&shape.options, 0}},
      {"states", {&shape.states, 0}}, {"weight", {&shape.weight, 1}}};
  for (const std::string_view item : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> setting =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    const auto field = fields.find(setting.first);
    if (field == fields.end()) {
      return Invalid("a shape has state, questions, words, options, states and weight, not ",
                     Quoted(setting.first));
    }
    const auto [value, least] = field->second;
    if (!absl::SimpleAtoi(setting.second, value) || *value < least || *value > 1'000'000) {
      return Invalid(setting.first, " must be a whole number from ", least, " to 1000000, not ",
                     Quoted(setting.second));
    }
  }
  return shape;
}

Workload::Workload(std::vector<LoadShape> shapes, const v1::AnswerRequest& base, uint64_t seed)
    : shapes_(std::move(shapes)), templates_(shapes_.size(), base), seed_(seed) {
  for (size_t i = 0; i < shapes_.size(); ++i) {
    std::mt19937_64 random(i);
    for (int number = 0; number < shapes_[i].questions; ++number) {
      v1::Question& question = *templates_[i].add_questions();
      question.set_id(absl::StrCat("q", number));
      question.mutable_instructions()->set_text(Words(random, shapes_[i].words) + "?");
      question.mutable_yes_no();
      for (int option = 0; option < shapes_[i].options; ++option) {
        question.mutable_choice()->add_options()->set_name(
            absl::StrCat(Words(random, 2), " ", option));
      }
    }
  }
}

Workload::Item Workload::Make(uint64_t number) const {
  std::mt19937_64 random = Seeded(seed_, shapes_.size(), number);
  const size_t index = std::discrete_distribution<size_t>(
      shapes_.size(), 0, static_cast<double>(shapes_.size()),
      [&](double middle) { return shapes_[static_cast<size_t>(middle)].weight; })(random);
  const LoadShape& shape = shapes_[index];
  if (shape.states > 0) random = Seeded(seed_, index, random() % shape.states);
  Item item{index, templates_[index]};
  item.request.mutable_state()->set_text(Words(random, shape.state));
  return item;
}

}  // namespace canvass
