#include "scheduler/prompt/prompter.h"

#include <algorithm>
#include <climits>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/text/unicode.h"
#include "scheduler/prompt/wording.h"

namespace canvass {
namespace {

void Append(std::vector<Token>& tokens, std::span<const Token> more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

bool ComesFirst(const Question& question) { return question.layout == Layout::kQuestionsFirst; }

// The user's whole message for one question.
std::string Message(const PromptFormat& format, const WordedQuestion& worded,
                    std::string_view state) {
  return absl::StrCat(worded.lead.empty() ? format.before_state : worded.lead, StateLines(state),
                      worded.tail);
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

size_t RotationsOf(const Question& question) {
  const bool rotates = question.kind == Question::Kind::kChoice && question.read_labels;
  return rotates ? std::min<size_t>(question.rotations, question.outcomes.size()) : 1;
}

absl::Status CheckLength(std::string_view what, int64_t tokens, int limit) {
  if (tokens <= limit) return absl::OkStatus();
  return WithDetail(Invalid(what, " too long: ", tokens, " tokens, and the limit is ", limit),
                    kTooManyTokens, "yes");
}

Prompter::Prompter(Tokenizer tokenizer, std::shared_ptr<const PromptFormat> format, ChatFrame frame)
    : tokenizer_(std::move(tokenizer)),
      format_(std::move(format)),
      frame_(std::move(frame)),
      before_state_(frame_.opening.tokens) {
  // A fault comes up again with the first request.
  EncodeFirst(frame_.opening, format_->before_state, "", INT_MAX, before_state_).IgnoreError();
}

int Prompter::PublicTokens(std::span<const Token> prompt) const {
  return static_cast<int>(std::ranges::mismatch(prompt, before_state_).in1 - prompt.begin());
}

// Questions that come first branch after the opening, and a tree's root cannot be empty.
Layout Prompter::default_layout() const {
  return format_->questions_first_from && !frame_.opening.tokens.empty() ? Layout::kAuto
                                                                         : Layout::kStateFirst;
}

Question Prompter::Settled(Question question, std::string_view state_text, int max_tokens) const {
  if (question.layout == Layout::kAuto) question.layout = default_layout();
  if (question.layout != Layout::kAuto) return question;
  question.layout = ChooseLayout(*format_, question, state_text);
  if (ComesFirst(question) && !Fits(question, state_text, max_tokens))
    question.layout = Layout::kStateFirst;
  return question;
}

bool Prompter::Fits(const Question& question, std::string_view state_text, int max_tokens) const {
  constexpr int kSeamTokens = 8;  // Pieces that are encoded apart may take a few more.
  const WordedQuestion worded = WordQuestion(*format_, question);
  const ChatFrame::Closing& closing = frame_.ToLabels(question);
  int64_t longest_label = 0;
  for (const std::string& label : std::views::join(worded.labels))
    longest_label = std::max(longest_label, std::ssize(label));
  const int64_t room = max_tokens - longest_label - kSeamTokens;
  const std::string message = Message(*format_, worded, state_text);
  const size_t bytes = frame_.opening.markup.size() + frame_.opening.text.size() + message.size() +
                       closing.text.size() + closing.markup.size();
  if (std::cmp_less_equal(bytes, room)) return true;  // No token is shorter than a byte.
  const auto tokens = EncodeWhole(message, closing, kWithState, max_tokens);
  return tokens.ok() && std::ssize(*tokens) <= room;
}

// Megabytes of text take seconds and much memory to encode, so they are refused on their beginning
// if that alone is well over the limit.
absl::Status Prompter::Encode(std::string_view text, std::string_view what, int limit,
                              std::vector<Token>& tokens, Tokenizer::After after) const {
  for (size_t bytes = 128 << 10; bytes < text.size() / 2; bytes *= 2) {
    size_t end = bytes;
    while (IsContinuationByte(text[end])) --end;
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> first,
                             tokenizer_.EncodeText(text.substr(0, end)));
    if (std::ssize(first) > limit + int64_t{1024}) {
      return Within(absl::StrCat("going by the first ", end, " of ", text.size(), " bytes"),
                    CheckLength(what, std::ssize(first), limit));
    }
  }
  CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> more, tokenizer_.EncodeText(text, after));
  Append(tokens, more);
  return absl::OkStatus();
}

absl::Status Prompter::EncodeFirst(const ChatFrame::Opening& opening, std::string_view text,
                                   std::string_view what, int limit,
                                   std::vector<Token>& tokens) const {
  return Encode(
      absl::StrCat(opening.text, text), what, limit, tokens,
      opening.tokens.empty() ? Tokenizer::After::kNothing : Tokenizer::After::kAddedToken);
}

absl::Status Prompter::EncodeLast(std::string_view text, const ChatFrame::Closing& closing,
                                  std::string_view what, int limit,
                                  std::vector<Token>& tokens) const {
  CANVASS_RETURN_IF_ERROR(Encode(absl::StrCat(text, closing.text), what, limit, tokens));
  Append(tokens, closing.tokens);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Token>> Prompter::EncodeWhole(std::string_view message,
                                                         const ChatFrame::Closing& closing,
                                                         std::string_view what, int limit) const {
  std::vector<Token> tokens = frame_.opening.tokens;
  CANVASS_RETURN_IF_ERROR(
      EncodeFirst(frame_.opening, absl::StrCat(message, closing.text), what, limit, tokens));
  Append(tokens, closing.tokens);
  return tokens;
}

absl::StatusOr<std::vector<Token>> Prompter::EncodeLabel(const Question& question,
                                                         const std::string& label) const {
  const ChatFrame::Closing& closing = frame_.ToLabels(question);
  return tokenizer_.EncodeText(closing.label_lead + label, closing.labels_after);
}

QuestionTokensCache::Shared Prompter::EncodeQuestion(const Question& question, size_t first_option,
                                                     int limit) const {
  const WordedQuestion worded = WordQuestion(*format_, question, first_option);
  const ChatFrame::Closing& closing = frame_.ToLabels(question);
  QuestionTokens tokens;
  if (ComesFirst(question))
    CANVASS_RETURN_IF_ERROR(
        EncodeFirst(frame_.opening, worded.lead, kWithState, limit, tokens.lead));
  CANVASS_RETURN_IF_ERROR(EncodeLast(worded.tail, closing, kWithState, limit, tokens.tail));
  CANVASS_RETURN_IF_ERROR(Encode(worded.reply_tail, kWithState, limit, tokens.tail));
  // A question that comes first, or whose label is named in the reply, ends with the prompt.
  const bool whole = ComesFirst(question) || !worded.reply_tail.empty();
  tokens.probe_length = tokens.tail.size() - (whole ? 0 : closing.tokens.size());
  for (int outcome = 0; question.read_labels && outcome < std::ssize(worded.labels); ++outcome) {
    for (const std::string& spelling : worded.labels[outcome]) {
      CANVASS_ASSIGN_OR_RETURN(std::vector<Token> label, EncodeLabel(question, spelling));
      tokens.labels.push_back({std::move(label), outcome});
    }
  }
  return std::make_shared<const QuestionTokens>(std::move(tokens));
}

QuestionTokensCache::Shared Prompter::TokensOf(const Question& question, size_t first_option,
                                               int limit) const {
  const auto encode = [&] { return EncodeQuestion(question, first_option, limit); };
  return question.tokens == nullptr ? encode()
                                    : question.tokens->Get(question, first_option, encode);
}

// The root is what requests are routed by: the state, or else a lone question that comes first.
absl::StatusOr<TokenTreeBuilder> Prompter::StartTree(std::string_view state_text,
                                                     std::span<const Question> questions,
                                                     int max_tokens, StateTokens& state) const {
  constexpr std::string_view kWhat = "the state is";
  const std::vector<Token>& opening = frame_.opening.tokens;
  const std::string lines = StateLines(state_text);
  const size_t leading = std::ranges::count_if(questions, ComesFirst);
  std::vector<Token> root = opening;
  if (leading == 0 || leading < questions.size()) {
    CANVASS_RETURN_IF_ERROR(
        EncodeFirst(frame_.opening, format_->before_state + lines, kWhat, max_tokens, root));
    CANVASS_RETURN_IF_ERROR(CheckLength(kWhat, std::ssize(root), max_tokens));
  }
  if (leading == 0) return TokenTreeBuilder(std::move(root));

  CANVASS_RETURN_IF_ERROR(Encode(lines, kWhat, max_tokens, state.last));
  CANVASS_RETURN_IF_ERROR(
      CheckLength(kWhat, std::ssize(opening) + std::ssize(state.last), max_tokens));
  if (questions.size() == 1 && RotationsOf(questions[0]) == 1) {
    CANVASS_ASSIGN_OR_RETURN(state.root_question,
                             Within(absl::StrCat("question ", Quoted(questions[0].id)),
                                    TokensOf(questions[0], 0, max_tokens)));
    Append(root, state.root_question->lead);
    return TokenTreeBuilder(std::move(root));
  }
  if (opening.empty())
    return Invalid(
        "with this model's tokenizer, questions_first takes one question in one rotation");
  TokenTreeBuilder builder(opening);
  state.first =
      builder.Extend(TokenTreeBuilder::kEndOfState, std::span(root).subspan(opening.size()));
  builder.Keep(state.first);
  return builder;
}

absl::StatusOr<Prompt> Prompter::Write(std::string_view state_text, std::span<const Question> asked,
                                       const Limits& limits) const {
  std::vector<Question> questions;
  for (const Question& question : asked)
    questions.push_back(Settled(question, state_text, limits.prompt_tokens));
  StateTokens state;
  CANVASS_ASSIGN_OR_RETURN(TokenTreeBuilder builder,
                           StartTree(state_text, questions, limits.prompt_tokens, state));
  Prompt prompt;
  for (const Question& question : questions) {
    Prompt::Reading& reading =
        prompt.readings.emplace_back(Prompt::Reading{.outcomes = question.outcomes.size()});
    const size_t rotations = RotationsOf(question);
    for (size_t i = 0; i < rotations; ++i) {
      if (limits.cancelled.stop_requested()) return absl::CancelledError("the caller has gone");
      const absl::Status added = AddRotation(question, i * reading.outcomes / rotations, state,
                                             limits.prompt_tokens, builder, reading);
      if (added.ok()) continue;
      const char* hint = ComesFirst(question) ? " (read first; state_first may be shorter)" : "";
      return Within(absl::StrCat("question ", Quoted(question.id), hint), added);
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
  const JointWording wording = WordJointly(*format_, state_text, questions, state_first);
  CANVASS_ASSIGN_OR_RETURN(std::vector<Token> tokens,
                           EncodeWhole(wording.message, frame_.closing, kWhat, max_tokens));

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

absl::StatusOr<TokenTree> Prompter::WriteMeans(std::string_view state_text,
                                               std::span<const int> depth_percents,
                                               int max_tokens) const {
  constexpr std::string_view kWhat = "the state is";
  TokenTree tree{{{.tokens = before_state_}, {.parent = 0}}, TokenTree::Reading::kMean};
  const std::string lines = StateLines(state_text);
  CANVASS_RETURN_IF_ERROR(
      Encode(lines.empty() ? "\n" : lines, kWhat, max_tokens, tree.nodes[1].tokens));
  CANVASS_RETURN_IF_ERROR(CheckLength(kWhat, tree.NumTokens(), max_tokens));
  for (const int percent : depth_percents) tree.nodes[1].extras.push_back({percent});
  return tree;
}

absl::StatusOr<std::vector<Token>> Prompter::WriteOpenEnded(
    const std::optional<std::string>& state_text, std::string_view text, bool raw,
    int max_tokens) const {
  constexpr std::string_view kWhat = "the prompt is";
  const bool chat = frame_.is_chat && !raw;
  const ChatFrame::Opening& opening = chat ? frame_.opening : frame_.bare_opening;
  const ChatFrame::Closing closing = chat ? frame_.closing : ChatFrame::Closing();
  std::string own = state_text ? WordAfterState(*format_, text) : std::string(text);
  if (chat && frame_.trims) absl::StripAsciiWhitespace(&own);
  own += closing.text;
  std::vector<Token> tokens = opening.tokens;
  if (state_text) {
    CANVASS_RETURN_IF_ERROR(EncodeFirst(opening, format_->before_state + StateLines(*state_text),
                                        "the state is", max_tokens, tokens));
  }
  CANVASS_RETURN_IF_ERROR(state_text ? Encode(own, kWhat, max_tokens, tokens)
                                     : EncodeFirst(opening, own, kWhat, max_tokens, tokens));
  Append(tokens, closing.tokens);
  CANVASS_RETURN_IF_ERROR(CheckLength(kWhat, std::ssize(tokens), max_tokens));
  return tokens;
}

absl::StatusOr<Prompter::Exchange> Prompter::WriteExchange(std::string_view state_text,
                                                           const Question& asked,
                                                           int outcome) const {
  const Question question = Settled(asked, state_text, INT_MAX);
  const WordedQuestion worded = WordQuestion(*format_, question);
  Exchange exchange;
  CANVASS_ASSIGN_OR_RETURN(
      exchange.prompt, EncodeWhole(Message(*format_, worded, state_text), frame_.ToLabels(question),
                                   kWithState, INT_MAX));
  CANVASS_RETURN_IF_ERROR(Encode(worded.reply_tail, kWithState, INT_MAX, exchange.prompt));
  CANVASS_ASSIGN_OR_RETURN(exchange.reply, EncodeLabel(question, worded.labels[outcome][0]));
  return exchange;
}

absl::StatusOr<Prompter::Shown> Prompter::Show(std::string_view state_text, const Question& asked,
                                               int max_tokens) const {
  const Question question = Settled(asked, state_text, max_tokens);
  WordedQuestion worded = WordQuestion(*format_, question);
  const ChatFrame::Closing& closing = frame_.ToLabels(question);
  for (std::vector<std::string>& labels : worded.labels) {
    for (std::string& label : labels) label.insert(0, closing.label_lead);
  }
  return Shown{absl::StrCat(frame_.opening.markup, frame_.opening.text,
                            Message(*format_, worded, state_text), closing.text, closing.markup,
                            worded.reply_tail),
               std::move(worded.labels)};
}

absl::Status Prompter::AddRotation(const Question& question, size_t first_option,
                                   const StateTokens& state, int max_tokens,
                                   TokenTreeBuilder& builder, Prompt::Reading& reading) const {
  TokenTreeBuilder::Cursor end = ComesFirst(question) ? TokenTreeBuilder::kEndOfState : state.first;
  if (question.outcomes.size() == 1) {
    reading.labels.emplace_back(std::vector{Label{}}, 1, builder, end);
    return absl::OkStatus();
  }

  std::shared_ptr<const QuestionTokens> own = state.root_question;
  if (own == nullptr) {
    CANVASS_ASSIGN_OR_RETURN(own, TokensOf(question, first_option, max_tokens));
  }
  std::span<const Token> last_state;
  if (ComesFirst(question)) {
    if (state.root_question == nullptr) end = builder.Extend(end, own->lead);
    builder.Keep(end);
    last_state = state.last;
  }
  CANVASS_RETURN_IF_ERROR(CheckLength(
      kWithState, builder.Depth(end) + std::ssize(last_state) + std::ssize(own->tail), max_tokens));
  const int before = builder.NumTokens();
  end = builder.Extend(end, last_state);
  if (first_option == 0 && question.probe_percent > 0) {
    reading.probe_ticket =
        builder.ReadExtra(builder.Extend(end, std::span(own->tail).first(own->probe_length)),
                          {question.probe_percent});
    reading.probe_tokens = builder.NumTokens() - before;
    if (!question.read_labels && question.hidden_percent == 0) return absl::OkStatus();
  }
  end = builder.Extend(end, own->tail);
  if (first_option == 0 && question.hidden_percent > 0)
    reading.hidden_ticket = builder.ReadExtra(end, {question.hidden_percent});
  if (!question.read_labels) return absl::OkStatus();

  const LabelTree& tree = reading.labels.emplace_back(
      own->labels, static_cast<int>(question.outcomes.size()), builder, end);
  if (first_option == 0 && question.label_mass && tree.depth() > 0)
    reading.total_ticket = builder.ReadExtra(tree.first_fork(), {});
  return CheckLength(kWithState, tree.depth(), max_tokens);
}

}  // namespace canvass
