#include "scheduler/prompt/wording.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/quote.h"

namespace canvass {
namespace {

constexpr std::string_view kFence = R"(""")";

// Nothing, if `text` is empty.
std::string Line(std::string_view text) { return text.empty() ? "" : absl::StrCat(text, "\n"); }

std::string Part(std::string_view lead, std::string_view text) {
  return text.empty() ? "" : absl::StrCat(lead, text);
}

// The fixed words come first, so that all yes/no questions share them in the tree.
WordedQuestion WordYesNo(const Question& question) {
  return {.text = absl::StrCat("Answer yes or no.", Part(" ", question.instructions),
                               Part("\nYes means: ", question.outcomes[0].description),
                               Part("\nNo means: ", question.outcomes[1].description)),
          .labels = {{"Yes", "yes"}, {"No", "no"}}};
}

// Escaped as in JSON, so that no name holds the quote that ends a label.
std::string Spelling(std::string_view name) {
  const std::string quoted = JsonString(name);
  return quoted.substr(1, quoted.size() - 2);
}

WordedQuestion WordChoice(const Question& question, size_t first_option) {
  WordedQuestion worded{.text = "Options:\n"};
  for (const Question::Outcome& option : question.outcomes) {
    // Many tokenizers join the quote and a full stop, so the end of a name has two spellings.
    const std::string name = Spelling(option.name);
    worded.labels.push_back({name + "\"", name + "\"."});
  }
  std::vector<size_t> order = question.ByName();
  std::ranges::rotate(order, order.begin() + static_cast<ptrdiff_t>(first_option));
  for (const size_t i : order) {
    const Question::Outcome& option = question.outcomes[i];
    absl::StrAppend(&worded.text, "- ", Spelling(option.name), Part(": ", option.description),
                    "\n");
  }
  absl::StrAppend(&worded.text, "\n", Line(question.instructions),
                  "Answer with the name of one option.");
  return worded;
}

// Models read a scale from 1 better than one from 0. Ten levels start at 0 even so, to keep each
// label a single digit.
WordedQuestion WordScore(const Question& question) {
  const size_t count = question.outcomes.size();
  const size_t lowest = count < 10 ? 1 : 0;
  WordedQuestion worded{.text = "Scale:\n"};
  for (size_t level = 0; level < count; ++level) {
    absl::StrAppend(&worded.text, lowest + level, ": ", question.outcomes[level].description, "\n");
    worded.labels.push_back({absl::StrCat(lowest + level)});
  }
  absl::StrAppend(&worded.text, "\n", Line(question.instructions), "Answer with a number from ",
                  lowest, " (lowest) to ", lowest + count - 1, " (highest).");
  return worded;
}

WordedQuestion WordLetteredChoice(const Question& question) {
  WordedQuestion worded{.text = "Options:\n"};
  worded.labels.resize(question.outcomes.size());
  std::string letter = "A";
  for (const size_t i : question.ByName()) {
    const Question::Outcome& option = question.outcomes[i];
    absl::StrAppend(&worded.text, letter, ") ", Spelling(option.name),
                    Part(": ", option.description), "\n");
    worded.labels[i] = {letter};
    ++letter[0];
  }
  absl::StrAppend(&worded.text, "\n", Line(question.instructions),
                  "Answer with the letter of one option.");
  return worded;
}

WordedQuestion WordByKind(const Question& question, bool lettered, size_t first_option = 0) {
  if (question.kind == Question::Kind::kYesNo) return WordYesNo(question);
  if (question.kind == Question::Kind::kScore) return WordScore(question);
  return lettered ? WordLetteredChoice(question) : WordChoice(question, first_option);
}

}  // namespace

std::string WordState(std::string_view state) {
  return absl::StrCat("Text:\n", kFence, "\n", Line(absl::StripTrailingAsciiWhitespace(state)));
}

std::string_view ReplyStart(Question::Kind kind) {
  return kind == Question::Kind::kChoice ? "The best option is \"" : "";
}

std::string WordPromptAfterState(std::string_view prompt) {
  return absl::StrCat(kFence, "\n\n", prompt);
}

WordedQuestion WordQuestion(const Question& question, size_t first_option) {
  WordedQuestion worded = WordByKind(question, /*lettered=*/false, first_option);
  worded.text = question.first ? absl::StrCat(worded.text, "\n\n", WordState(""))
                               : WordPromptAfterState(worded.text);
  return worded;
}

std::string WordStateLast(std::string_view state) {
  return absl::StrCat(Line(absl::StripTrailingAsciiWhitespace(state)), kFence);
}

JointWording WordJointly(std::string_view state, std::span<const Question> questions,
                         bool state_first) {
  JointWording wording;
  std::string asked = "Questions:\n";
  for (const Question& question : questions) {
    if (question.outcomes.size() == 1) continue;
    WordedQuestion worded = WordByKind(question, /*lettered=*/true);
    const size_t number = wording.lines.size() + 1;
    absl::StrAppend(&asked, number, ". ", worded.text, "\n");
    wording.lines.push_back(
        {absl::StrCat(number > 1 ? "\n" : "", number, ":"), std::move(worded.labels)});
  }
  asked += "\n";
  const std::string text = WordState(state) + WordPromptAfterState("");
  wording.message =
      absl::StrCat(state_first ? text : asked, state_first ? asked : text,
                   "Answer each question about the text, one a line, after its number.");
  return wording;
}

}  // namespace canvass
