#include "scheduler/prompt/wording.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/quote.h"
#include "scheduler/prompt/examples.h"

namespace canvass {
namespace {

constexpr std::string_view kGap = "\n\n";

// Escaped as in JSON, so that no name holds a quote or a line break that could end a label.
std::string Spelling(std::string_view name) {
  const std::string quoted = JsonString(name);
  return quoted.substr(1, quoted.size() - 2);
}

// A to Z, and then AA, AB and so on.
std::string Letters(size_t place) {
  const std::string last(1, static_cast<char>('A' + place % 26));
  return place < 26 ? last : Letters(place / 26 - 1) + last;
}

// Sorts as `name` does, except that a longer run of digits comes after a shorter one.
std::string NaturalKey(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    if (digits > 0) key += {'0', static_cast<char>(std::min<size_t>(digits, 255))};
    const size_t taken = std::max<size_t>(digits, 1);
    key += name.substr(0, taken);
    name.remove_prefix(taken);
  }
  return key;
}

// The outcomes' indices in the order in which they are listed.
std::vector<size_t> ListingOrder(const Question& question, bool natural, size_t first_option) {
  std::vector<size_t> order = question.ByName();
  if (natural) {
    std::vector<std::string> keys;
    keys.reserve(order.size());
    for (const Question::Outcome& outcome : question.outcomes)
      keys.push_back(NaturalKey(outcome.name));
    std::ranges::stable_sort(order, {}, [&](size_t i) -> const std::string& { return keys[i]; });
  }
  std::ranges::rotate(order, order.begin() + static_cast<ptrdiff_t>(first_option));
  return order;
}

std::string ShownName(const Question& question, size_t outcome) {
  if (question.kind == Question::Kind::kYesNo) return outcome == 0 ? "Yes" : "No";
  const auto& [name, description] = question.outcomes[outcome];
  return Spelling(question.kind == Question::Kind::kChoice ? name : description);
}

struct FilledWording {
  std::string question;
  std::string reminder;
  std::vector<std::vector<std::string>> labels;
};

// The text of each round.
std::pair<std::string, std::string> WordExamples(const PromptFormat& format, const Phrase& phrase,
                                                 const Question& question,
                                                 std::span<const size_t> order) {
  if (phrase.parts.empty()) return {};
  std::vector<const Question::Outcome*> listed;
  for (const size_t outcome : order) listed.push_back(&question.outcomes[outcome]);
  const auto join = [&](std::span<const Example> round) {
    std::string text;
    for (const auto& [topic, place] : round)
      text += phrase.Fill({{"{topic}", topic}, {"{name}", ShownName(question, order[place])}});
    return text;
  };
  const ExampleRounds rounds = FindExamples(listed, format.qualifiers);
  return {join(rounds.first), join(rounds.second)};
}

FilledWording Fill(const PromptFormat& format, const PromptFormat::Wording& wording,
                   const Question& question, std::string_view instructions, size_t first_option) {
  const std::vector<size_t> order = ListingOrder(question, format.natural_order, first_option);
  // Models read a scale from 1 better than one from 0. Ten levels start at 0 even so, to keep each
  // label a single digit.
  const size_t lowest = order.size() == 10 ? 0 : 1;
  FilledWording filled;
  filled.labels.resize(order.size());
  std::vector<std::string> lines;
  std::string names;
  for (size_t place = 0; place < order.size(); ++place) {
    const std::string name = ShownName(question, order[place]);
    const std::string lower_name = absl::AsciiStrToLower(name);
    const std::string number = absl::StrCat(lowest + place);
    const std::string letter = Letters(place);
    const Fillings fillings = {{"{name}", name},
                               {"{lower_name}", lower_name},
                               {"{description}", question.outcomes[order[place]].description},
                               {"{number}", number},
                               {"{letter}", letter}};
    lines.push_back(wording.outcome.Fill(fillings));
    absl::StrAppend(&names, place > 0 ? ", " : "", name);
    for (const std::string& label : wording.labels)
      filled.labels[order[place]].push_back(absl::StrReplaceAll(label, fillings));
  }
  const std::string outcomes = absl::StrJoin(lines, "");
  const std::string reversed = absl::StrJoin(lines.rbegin(), lines.rend(), "");
  const auto [examples, more_examples] = WordExamples(format, wording.example, question, order);
  const std::string first = absl::StrCat(lowest);
  const std::string last = absl::StrCat(lowest + order.size() - 1);
  const Fillings fillings = {{"{instructions}", instructions},
                             {"{outcomes}", outcomes},
                             {"{reversed_outcomes}", reversed},
                             {"{examples}", examples},
                             {"{more_examples}", more_examples},
                             {"{names}", names},
                             {"{lowest}", first},
                             {"{highest}", last}};
  filled.question = wording.question.Fill(fillings);
  filled.reminder = wording.reminder.Fill(fillings);
  return filled;
}

}  // namespace

std::string StateLines(std::string_view state) {
  state = absl::StripTrailingAsciiWhitespace(state);
  return state.empty() ? "" : absl::StrCat(state, "\n");
}

std::string WordAfterState(const PromptFormat& format, std::string_view text) {
  return absl::StrCat(format.after_state, kGap, text);
}

WordedQuestion WordQuestion(const PromptFormat& format, const Question& question,
                            size_t first_option) {
  const bool first = question.layout == Layout::kQuestionsFirst;
  const bool multi = question.multi && format.multi_wording;
  const PromptFormat::ByKind& wordings = first ? format.first_wordings : format.wordings;
  auto [text, reminder, labels] =
      Fill(format, multi ? *format.multi_wording : wordings[static_cast<int>(question.kind)],
           question, multi ? question.multi->instructions : question.instructions, first_option);
  std::string reply_tail;
  if (multi) {
    const auto& [name, description] = question.multi->label;
    reply_tail = format.multi_wording->outcome.Fill(
        {{"{name}", Spelling(name)}, {"{description}", description}});
  }
  if (!first) return {"", WordAfterState(format, text), std::move(labels), std::move(reply_tail)};
  return {absl::StrCat(text, kGap, format.before_state),
          reminder.empty() ? format.after_state : WordAfterState(format, reminder),
          std::move(labels), std::move(reply_tail)};
}

// A question that comes first reads the state for itself. The limit on the state's length keeps
// that from more than doubling the question's tokens.
Layout ChooseLayout(const PromptFormat& format, const Question& question, std::string_view state) {
  if (question.kind != Question::Kind::kChoice || !format.questions_first_from ||
      std::ssize(question.outcomes) < *format.questions_first_from)
    return Layout::kStateFirst;
  size_t bytes = question.instructions.size();
  for (const auto& [name, description] : question.outcomes)
    bytes += name.size() + description.size();
  return state.size() > bytes ? Layout::kStateFirst : Layout::kQuestionsFirst;
}

JointWording WordJointly(const PromptFormat& format, std::string_view state,
                         std::span<const Question> questions, bool state_first) {
  JointWording wording;
  std::string asked = format.joint_heading;
  for (const Question& question : questions) {
    if (question.outcomes.size() == 1) continue;
    FilledWording filled = Fill(format, format.joint_wordings[static_cast<int>(question.kind)],
                                question, question.instructions, 0);
    const size_t number = wording.lines.size() + 1;
    absl::StrAppend(&asked, number, ". ", filled.question, "\n");
    wording.lines.push_back(
        {absl::StrCat(number > 1 ? "\n" : "", number, ":"), std::move(filled.labels)});
  }
  asked += "\n";
  const std::string text = format.before_state + StateLines(state) + WordAfterState(format, "");
  wording.message =
      absl::StrCat(state_first ? text : asked, state_first ? asked : text, format.joint_ending);
  return wording;
}

}  // namespace canvass
