#include "scheduler/prompt/prompt.h"

#include "common/quote.h"
#include "common/status.h"
#include "scheduler/prompt/chat_format.h"

#include "scheduler/prompt/wording.h"

namespace canvass {
namespace {

absl::Status CheckLength(std::string_view what, int64_t tokens, int limit) {
  if (tokens <= limit) return absl::OkStatus();
  return WithDetail(Invalid(what, " too long: ", tokens, " tokens, and the limit is ", limit),
                    kTooManyTokens, "yes");
}

}  // namespace

std::vector<std::vector<double>> Prompt::Probabilities(std::span<const float> logits) const {
  std::vector<float> by_ticket;
  by_ticket.reserve(logits.size());
  for (const int index : tokens.logit_of_ticket)
    by_ticket.push_back(index < std::ssize(logits) ? logits[index] : 0);
  std::vector<std::vector<double>> probabilities;
  probabilities.reserve(labels.size());
  for (const LabelTree& tree : labels) {
    const bool ready = tree.LogitsNeeded(tokens.logit_of_ticket) <= std::ssize(logits);
    probabilities.push_back(ready ? tree.Probabilities(by_ticket) : std::vector<double>());
  }
  return probabilities;
}

absl::StatusOr<Prompter> Prompter::Create(std::string_view tokenizer_json,
                                          std::string_view chat_template) {
  absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Parse(tokenizer_json);
  if (!tokenizer.ok()) return Within("tokenizer.json", tokenizer.status());
  CANVASS_ASSIGN_OR_RETURN(const ChatFormat format, DetectChatFormat(chat_template, *tokenizer));
  Prompter prompter(*std::move(tokenizer));
  CANVASS_ASSIGN_OR_RETURN(prompter.opening_, prompter.tokenizer_.EncodeMarkup(format.before));
  for (const auto kind :
       {Question::Kind::kYesNo, Question::Kind::kChoice, Question::Kind::kScore}) {
    const std::string closing = absl::StrCat(format.after, ReplyStart(kind));
    CANVASS_ASSIGN_OR_RETURN(prompter.closings_[kind], prompter.tokenizer_.EncodeMarkup(closing));
  }
  return prompter;
}

// Megabytes of text take seconds and much memory to encode, so they are refused on their beginning
// if that alone is well over the limit.
absl::StatusOr<std::vector<Token>> Prompter::Encode(std::string_view text, std::string_view what,
                                                    int limit) const {
  for (size_t bytes = 128 << 10; bytes < text.size() / 2; bytes *= 2) {
    size_t end = bytes;
    while ((text[end] & 0xc0) == 0x80) --end;  // To the start of a character.
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> first,
                             tokenizer_.EncodeText(text.substr(0, end)));
    if (std::ssize(first) > limit + int64_t{1024}) {
      return Within(absl::StrCat("going by the first ", end, " of ", text.size(), " bytes"),
                    CheckLength(what, std::ssize(first), limit));
    }
  }
  return tokenizer_.EncodeText(text);
}

absl::StatusOr<Prompt> Prompter::Write(std::string_view state_text,
                                       std::span<const Question> questions,
                                       const Limits& limits) const {
  std::vector<Token> state = opening_;
  CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> text,
                           Encode(WordState(state_text), "the state is", limits.prompt_tokens));
  state.insert(state.end(), text.begin(), text.end());
  CANVASS_RETURN_IF_ERROR(CheckLength("the state is", std::ssize(state), limits.prompt_tokens));

  TokenTreeBuilder builder(std::move(state));
  Prompt prompt;
  for (const Question& question : questions) {
    absl::StatusOr<LabelTree> labels = AddQuestion(question, limits, builder);
    if (!labels.ok()) return Within("question " + Quoted(question.id), labels.status());
    prompt.labels.push_back(*std::move(labels));
    CANVASS_RETURN_IF_ERROR(CheckLength(
        absl::StrCat("the state and the first ", prompt.labels.size(), " questions are"),
        builder.NumTokens(), limits.request_tokens));
  }
  prompt.tokens = builder.Build();
  return prompt;
}

absl::StatusOr<LabelTree> Prompter::AddQuestion(const Question& question, const Limits& limits,
                                                TokenTreeBuilder& builder) const {
  constexpr auto kState = TokenTreeBuilder::kEndOfState;
  constexpr std::string_view kWhat = "together with the state it is";
  if (question.outcomes.size() == 1) return LabelTree({Label{}}, 1, builder, kState);

  const WordedQuestion worded = WordQuestion(question);
  CANVASS_ASSIGN_OR_RETURN(std::vector<Token> tokens,
                           Encode(worded.text, kWhat, limits.prompt_tokens));
  const std::vector<Token>& closing = closings_.at(question.kind);
  tokens.insert(tokens.end(), closing.begin(), closing.end());
  CANVASS_RETURN_IF_ERROR(
      CheckLength(kWhat, builder.Depth(kState) + std::ssize(tokens), limits.prompt_tokens));

  const int num_outcomes = static_cast<int>(worded.labels.size());
  std::vector<Label> labels;
  for (int outcome = 0; outcome < num_outcomes; ++outcome) {
    for (const std::string& spelling : worded.labels[outcome]) {
      CANVASS_ASSIGN_OR_RETURN(std::vector<Token> label, tokenizer_.EncodeText(spelling));
      labels.push_back({std::move(label), outcome});
    }
  }
  LabelTree tree(std::move(labels), num_outcomes, builder, builder.Extend(kState, tokens));
  CANVASS_RETURN_IF_ERROR(CheckLength(kWhat, tree.depth(), limits.prompt_tokens));
  return tree;
}

}  // namespace canvass
