#include "scheduler/prompt/prompt.h"

#include <algorithm>
#include <cmath>

#include "common/quote.h"
#include "common/status.h"
#include "scheduler/prompt/chat_format.h"
#include "scheduler/prompt/wording.h"

namespace canvass {
namespace {

void Append(std::vector<Token>& tokens, std::span<const Token> more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

// `draws` has each outcome's probability under each draw.
Estimate Average(const std::vector<std::vector<double>>& draws) {
  const auto count = static_cast<double>(draws.size());
  Estimate estimate;
  double most_squares = 0;
  for (size_t outcome = 0; outcome < draws[0].size(); ++outcome) {
    double sum = 0;
    double squares = 0;
    for (const auto& draw : draws) sum += draw[outcome];
    for (const auto& draw : draws) squares += std::pow(draw[outcome] - sum / count, 2);
    estimate.probabilities.push_back(sum / count);
    most_squares = std::max(most_squares, squares);
  }
  if (draws.size() > 1) estimate.standard_error = std::sqrt(most_squares / (count - 1) / count);
  return estimate;
}

// `readings` has each outcome's probability under each rotation.
Estimate AverageRotations(const std::vector<std::vector<double>>& readings) {
  Estimate estimate{.probabilities = Average(readings).probabilities, .disagreement = 0};
  for (const std::vector<double>& reading : readings) {
    for (size_t i = 0; i < reading.size(); ++i)
      *estimate.disagreement += std::abs(reading[i] - estimate.probabilities[i]) / 2 /
                                static_cast<double>(readings.size());
  }
  return estimate;
}

// `logits` has those of each draw, by ticket.
Estimate ReadLabels(std::span<const LabelTree> rotations,
                    const std::vector<std::vector<float>>& logits) {
  std::vector<std::vector<double>> readings;
  for (const LabelTree& labels : rotations) {
    std::vector<std::vector<double>> drawn;
    drawn.reserve(logits.size());
    for (const std::vector<float>& draw : logits) drawn.push_back(labels.Probabilities(draw));
    if (rotations.size() == 1) return Average(drawn);
    readings.push_back(Average(drawn).probabilities);
  }
  return AverageRotations(readings);
}

size_t RotationsOf(const Question& question) {
  const bool rotates = question.kind == Question::Kind::kChoice && question.read_labels;
  return rotates ? std::min<size_t>(question.rotations, question.outcomes.size()) : 1;
}

constexpr std::string_view kWithState = "together with the state it is";

// Gives each label of `line` the one token that its slot is read for, and appends to `lead` what
// comes before the slot. The space goes with the labels only if that makes each a single token.
absl::StatusOr<std::vector<Label>> SlotLabels(const Tokenizer& tokenizer,
                                              const JointWording::Line& line,
                                              std::vector<Token>& lead) {
  std::vector<Label> spaced;
  std::vector<Label> bare;
  for (int outcome = 0; outcome < std::ssize(line.labels); ++outcome) {
    for (const std::string& spelling : line.labels[outcome]) {
      CANVASS_ASSIGN_OR_RETURN(std::vector<Token> with_space, tokenizer.EncodeText(" " + spelling));
      CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> without, tokenizer.EncodeText(spelling));
      if (without.empty()) return Invalid("the tokenizer cannot spell ", spelling);
      spaced.push_back({std::move(with_space), outcome});
      bare.push_back({{without[0]}, outcome});  // Labels differ in their first letters.
    }
  }
  if (std::ranges::all_of(spaced, [](const Label& label) { return label.tokens.size() == 1; }))
    return spaced;
  CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> space, tokenizer.EncodeText(" "));
  Append(lead, space);
  return bare;
}

}  // namespace

absl::Status CheckLength(std::string_view what, int64_t tokens, int limit) {
  if (tokens <= limit) return absl::OkStatus();
  return WithDetail(Invalid(what, " too long: ", tokens, " tokens, and the limit is ", limit),
                    kTooManyTokens, "yes");
}

std::vector<Estimate> Prompt::Estimates(std::span<const float> logits, int draws,
                                        std::span<const std::vector<float>> extras) const {
  const int known = static_cast<int>(logits.size()) / draws;
  std::vector<std::vector<float>> by_ticket(draws);
  for (int draw = 0; draw < draws; ++draw) {
    for (const int index : tokens.logit_of_ticket)
      by_ticket[draw].push_back(index < known ? logits[index * draws + draw] : 0);
  }
  const auto extra = [&](int ticket) -> std::span<const float> {
    if (ticket < 0 || tokens.extra_of_ticket[ticket] >= std::ssize(extras)) return {};
    return extras[tokens.extra_of_ticket[ticket]];
  };
  std::vector<Estimate> estimates;
  const auto awaited = [&](const LabelTree& labels) {
    return labels.LogitsNeeded(tokens.logit_of_ticket) > known;
  };
  for (const auto& [labels, outcomes, hidden_ticket, total_ticket] : readings) {
    Estimate& estimate = estimates.emplace_back();
    if (std::ranges::any_of(labels, awaited)) continue;
    if (!labels.empty()) estimate = ReadLabels(labels, by_ticket);
    estimate.hidden_state = extra(hidden_ticket);
    if (labels.empty() && !estimate.hidden_state.empty())
      estimate.probabilities.assign(outcomes, 1 / static_cast<double>(outcomes));
    for (const float total : extra(total_ticket))
      estimate.label_mass = labels[0].Mass(by_ticket[0], total);
  }
  return estimates;
}

absl::StatusOr<Prompter> Prompter::Create(std::string_view tokenizer_json,
                                          std::string_view chat_template,
                                          std::string_view model_type) {
  absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Parse(tokenizer_json);
  if (!tokenizer.ok()) return Within("tokenizer.json", tokenizer.status());
  CANVASS_ASSIGN_OR_RETURN(const ChatFormat format,
                           DetectChatFormat(chat_template, *tokenizer, model_type));
  Prompter prompter(*std::move(tokenizer));
  prompter.has_template_ = !chat_template.empty();
  const Tokenizer& own = prompter.tokenizer_;
  CANVASS_ASSIGN_OR_RETURN(prompter.start_, own.EncodeMarkup(own.start_markup()));
  CANVASS_ASSIGN_OR_RETURN(prompter.opening_, own.EncodeMarkup(format.before));
  CANVASS_ASSIGN_OR_RETURN(prompter.closing_, own.EncodeMarkup(format.after));
  for (const auto kind :
       {Question::Kind::kYesNo, Question::Kind::kChoice, Question::Kind::kScore}) {
    const std::string closing = absl::StrCat(format.after, ReplyStart(kind));
    CANVASS_ASSIGN_OR_RETURN(prompter.closings_[kind], own.EncodeMarkup(closing));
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

// The root is what requests are routed by: the state, or else a lone question that comes first.
absl::StatusOr<TokenTreeBuilder> Prompter::StartTree(std::string_view state_text,
                                                     std::span<const Question> questions,
                                                     int max_tokens, StateTokens& state) const {
  constexpr std::string_view kWhat = "the state is";
  const size_t leading = std::ranges::count(questions, true, &Question::first);
  std::vector<Token> root = opening_;
  if (leading == 0 || leading < questions.size()) {
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> text,
                             Encode(WordState(state_text), kWhat, max_tokens));
    Append(root, text);
    CANVASS_RETURN_IF_ERROR(CheckLength(kWhat, std::ssize(root), max_tokens));
  }
  if (leading == 0) return TokenTreeBuilder(std::move(root));

  CANVASS_ASSIGN_OR_RETURN(state.last, Encode(WordStateLast(state_text), kWhat, max_tokens));
  CANVASS_RETURN_IF_ERROR(
      CheckLength(kWhat, std::ssize(opening_) + std::ssize(state.last), max_tokens));
  if (questions.size() == 1 && RotationsOf(questions[0]) == 1) {
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> text, Encode(WordQuestion(questions[0]).text,
                                                                   "the question is", max_tokens));
    Append(root, text);
    state.root_has_question = true;
    return TokenTreeBuilder(std::move(root));
  }
  if (opening_.empty())
    return Invalid(
        "with this model's tokenizer, questions_first takes one question in one rotation");
  TokenTreeBuilder builder(opening_);
  state.first =
      builder.Extend(TokenTreeBuilder::kEndOfState, std::span(root).subspan(opening_.size()));
  builder.Keep(state.first);
  return builder;
}

absl::StatusOr<Prompt> Prompter::Write(std::string_view state_text,
                                       std::span<const Question> questions,
                                       const Limits& limits) const {
  StateTokens state;
  CANVASS_ASSIGN_OR_RETURN(TokenTreeBuilder builder,
                           StartTree(state_text, questions, limits.prompt_tokens, state));
  Prompt prompt;
  for (const Question& question : questions) {
    Prompt::Reading& reading =
        prompt.readings.emplace_back(Prompt::Reading{.outcomes = question.outcomes.size()});
    const size_t rotations = RotationsOf(question);
    for (size_t i = 0; i < rotations; ++i) {
      const absl::Status added = AddRotation(question, i * reading.outcomes / rotations, state,
                                             limits.prompt_tokens, builder, reading);
      if (!added.ok()) return Within("question " + Quoted(question.id), added);
    }
    CANVASS_RETURN_IF_ERROR(CheckLength(
        absl::StrCat("the state and the first ", prompt.readings.size(), " questions are"),
        builder.NumTokens(), limits.request_tokens));
  }
  prompt.tokens = builder.Build();
  return prompt;
}

absl::StatusOr<Prompt> Prompter::WriteJoint(std::string_view state_text,
                                            std::span<const Question> questions, bool state_first,
                                            int max_tokens) const {
  constexpr std::string_view kWhat = "for a joint canvas, the state and all the questions are";
  for (const Question& question : questions) {
    if (question.outcomes.size() <= kMaxJointOptions) continue;
    return Invalid("question ", Quoted(question.id), " has ", question.outcomes.size(),
                   " options, and a joint canvas takes up to ", kMaxJointOptions);
  }
  const JointWording wording = WordJointly(state_text, questions, state_first);
  std::vector<Token> tokens = opening_;
  CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> message,
                           Encode(wording.message, kWhat, max_tokens));
  Append(tokens, message);
  Append(tokens, closing_);

  TokenTreeBuilder builder(std::move(tokens));
  TokenTreeBuilder::Cursor at = TokenTreeBuilder::kEndOfState;
  Prompt prompt;
  auto line = wording.lines.begin();
  for (const Question& question : questions) {
    std::vector<Label> labels = {Label{}};
    if (question.outcomes.size() > 1) {
      CANVASS_ASSIGN_OR_RETURN(std::vector<Token> lead, tokenizer_.EncodeText(line->lead));
      CANVASS_ASSIGN_OR_RETURN(labels, SlotLabels(tokenizer_, *line++, lead));
      at = builder.Extend(at, lead);
    }
    prompt.readings.push_back(
        {{LabelTree(std::move(labels), static_cast<int>(question.outcomes.size()), builder, at)}});
  }
  CANVASS_RETURN_IF_ERROR(
      CheckLength(kWhat, builder.NumTokens() + std::ssize(wording.lines), max_tokens));
  prompt.tokens = builder.Build();
  return prompt;
}

absl::StatusOr<std::vector<Token>> Prompter::WriteOpenEnded(
    const std::optional<std::string>& state_text, std::string_view text, bool raw,
    int max_tokens) const {
  constexpr std::string_view kWhat = "the prompt is";
  const bool chat = has_template_ && !raw;
  std::vector<Token> tokens = chat ? opening_ : start_;
  if (state_text) {
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> state,
                             Encode(WordState(*state_text), "the state is", max_tokens));
    Append(tokens, state);
  }
  CANVASS_ASSIGN_OR_RETURN(
      const std::vector<Token> own,
      Encode(state_text ? WordPromptAfterState(text) : std::string(text), kWhat, max_tokens));
  Append(tokens, own);
  if (chat) Append(tokens, closing_);
  CANVASS_RETURN_IF_ERROR(CheckLength(kWhat, std::ssize(tokens), max_tokens));
  return tokens;
}

absl::StatusOr<Prompter::Exchange> Prompter::WriteExchange(std::string_view state_text,
                                                           const Question& question,
                                                           int outcome) const {
  const WordedQuestion worded = WordQuestion(question);
  Exchange exchange{.prompt = opening_};
  for (const std::string& part : {question.first ? worded.text : WordState(state_text),
                                  question.first ? WordStateLast(state_text) : worded.text}) {
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> tokens, tokenizer_.EncodeText(part));
    Append(exchange.prompt, tokens);
  }
  Append(exchange.prompt, closings_.at(question.kind));
  CANVASS_ASSIGN_OR_RETURN(exchange.reply, tokenizer_.EncodeText(worded.labels[outcome][0]));
  return exchange;
}

absl::Status Prompter::AddRotation(const Question& question, size_t first_option,
                                   const StateTokens& state, int max_tokens,
                                   TokenTreeBuilder& builder, Prompt::Reading& reading) const {
  TokenTreeBuilder::Cursor end = question.first ? TokenTreeBuilder::kEndOfState : state.first;
  if (question.outcomes.size() == 1) {
    reading.labels.emplace_back(std::vector{Label{}}, 1, builder, end);
    return absl::OkStatus();
  }

  const WordedQuestion worded = WordQuestion(question, first_option);
  std::vector<Token> tokens;
  if (!state.root_has_question) {
    CANVASS_ASSIGN_OR_RETURN(tokens, Encode(worded.text, kWithState, max_tokens));
  }
  if (question.first) {
    end = builder.Extend(end, std::exchange(tokens, state.last));
    builder.Keep(end);
  }
  Append(tokens, closings_.at(question.kind));
  CANVASS_RETURN_IF_ERROR(
      CheckLength(kWithState, builder.Depth(end) + std::ssize(tokens), max_tokens));
  end = builder.Extend(end, tokens);
  if (first_option == 0 && question.hidden_percent > 0)
    reading.hidden_ticket = builder.ReadExtra(end, {question.hidden_percent});
  if (!question.read_labels) return absl::OkStatus();

  const int num_outcomes = static_cast<int>(worded.labels.size());
  std::vector<Label> labels;
  for (int outcome = 0; outcome < num_outcomes; ++outcome) {
    for (const std::string& spelling : worded.labels[outcome]) {
      CANVASS_ASSIGN_OR_RETURN(std::vector<Token> label, tokenizer_.EncodeText(spelling));
      labels.push_back({std::move(label), outcome});
    }
  }
  const LabelTree& tree =
      reading.labels.emplace_back(std::move(labels), num_outcomes, builder, end);
  if (first_option == 0 && question.label_mass && tree.depth() > 0)
    reading.total_ticket = builder.ReadExtra(tree.first_fork(), {});
  return CheckLength(kWithState, tree.depth(), max_tokens);
}

}  // namespace canvass
