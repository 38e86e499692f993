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

// The fixed words come first, so that all yes/no questions share them in the tree.
WordedQuestion WordYesNo(const Question& question) {
  const auto part = [](std::string_view lead, std::string_view text) {
    return text.empty() ? "" : absl::StrCat(lead, text);
  };
  return {.text = absl::StrCat("Answer yes or no.", part(" ", question.instructions),
                               part("\nYes means: ", question.outcomes[0].description),
                               part("\nNo means: ", question.outcomes[1].description)),
          .labels = {{"Yes", "yes"}, {"No", "no"}}};
}

// Escaped as in JSON, so that no name holds the quote that ends a label.
std::string Spelling(std::string_view name) {
  const std::string quoted = JsonString(name);
  return quoted.substr(1, quoted.size() - 2);
}

WordedQuestion WordChoice(const Question& question) {
  WordedQuestion worded{.text = "Options:\n"};
  std::vector<const Question::Outcome*> sorted;
  for (const Question::Outcome& option : question.outcomes) {
    sorted.push_back(&option);
    // Many tokenizers join the quote and a full stop, so the end of a name has two spellings.
    const std::string name = Spelling(option.name);
    worded.labels.push_back({name + "\"", name + "\"."});
  }
  std::ranges::sort(sorted, {}, &Question::Outcome::name);
  for (const Question::Outcome* option : sorted) {
    absl::StrAppend(&worded.text, "- ", Spelling(option->name),
                    option->description.empty() ? "" : ": ", option->description, "\n");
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

}  // namespace

std::string WordState(std::string_view state) {
  return absl::StrCat("Text:\n", kFence, "\n", Line(absl::StripTrailingAsciiWhitespace(state)));
}

std::string_view ReplyStart(Question::Kind kind) {
  return kind == Question::Kind::kChoice ? "The best option is \"" : "";
}

WordedQuestion WordQuestion(const Question& question) {
  WordedQuestion worded = question.kind == Question::Kind::kYesNo    ? WordYesNo(question)
                          : question.kind == Question::Kind::kChoice ? WordChoice(question)
                                                                     : WordScore(question);
  worded.text.insert(0, absl::StrCat(kFence, "\n\n"));
  return worded;
}

}  // namespace canvass
