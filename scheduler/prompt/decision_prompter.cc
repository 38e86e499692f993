#include "scheduler/prompt/decision_prompter.h"

#include <climits>

#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {

using Reading = TokenTree::Reading;

absl::StatusOr<std::shared_ptr<const Prompter>> DecisionPrompter::Create(
    const Tokenizer& tokenizer, const ChatTemplate& chat, std::string_view model_type,
    PromptFormat stock, DecisionFormat format) {
  stock.version = format.version;
  stock.state_style = format.state_text.json;
  CANVASS_ASSIGN_OR_RETURN(ChatFrame frame, ChatFrame::Create(tokenizer, chat, model_type, stock));
  auto prompter = std::make_shared<DecisionPrompter>(
      tokenizer, std::make_shared<const PromptFormat>(std::move(stock)), std::move(frame));
  prompter->decision_ = std::move(format);
  CANVASS_RETURN_IF_ERROR(Within("this decision checkpoint", prompter->Prepare(chat)));
  return prompter;
}

absl::Status DecisionPrompter::Prepare(const ChatTemplate& chat) {
  if (decision_.system) {
    if (chat.source.empty()) return Invalid("it needs a chat template, and has none");
    CANVASS_ASSIGN_OR_RETURN(markup_, chat.Render(*decision_.system));
  }
  markup_.after += decision_.reply;
  CANVASS_ASSIGN_OR_RETURN(opening_, tokenizer().EncodeMarkup(markup_.before));
  CANVASS_ASSIGN_OR_RETURN(closing_,
                           tokenizer().EncodeMarkup(markup_.after, Tokenizer::After::kText));
  if (decision_.reading != Reading::kPointer) CANVASS_RETURN_IF_ERROR(FindCodes());
  const Question trial{.outcomes = {{}, {}}};
  return Write("", {{trial}}, {INT_MAX, INT_MAX}).status();
}

absl::Status DecisionPrompter::FindCodes() {
  const bool own = !decision_.codes.empty();
  std::vector<std::string> candidates = std::exchange(decision_.codes, {});
  for (int i = 0; !own && i < 27 * 26; ++i) {
    candidates.push_back(std::string(i < 26 ? 0 : 1, static_cast<char>('A' + i / 26 - 1)) +
                         static_cast<char>('A' + i % 26));
  }
  for (const std::string& code : candidates) {
    if (code_tokens_.size() == decision_.max_options) break;
    CANVASS_ASSIGN_OR_RETURN(const std::vector<Token> tokens,
                             tokenizer().EncodeText(decision_.code_lead + code));
    if (tokens.size() == 1 && std::ranges::count(code_tokens_, tokens[0]) == 0) {
      decision_.codes.push_back(code);
      code_tokens_.push_back(tokens[0]);
    } else if (own) {
      return Invalid("its label ", Quoted(code), " is not one token of its own");
    }
  }
  decision_.max_options = code_tokens_.size();
  return absl::OkStatus();
}

absl::Status DecisionPrompter::EncodePiece(const Piece& piece, std::string_view what, int limit,
                                           std::vector<Token>& tokens) const {
  if (!piece.is_control) return Encode(piece.text, what, limit, tokens);
  const std::vector<AddedTokens::Match> found = tokenizer().FindAddedTokens(piece.text);
  if (found.size() != 1) return Invalid("its tokenizer lacks ", piece.text);
  tokens.push_back(found[0].id);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Token>> DecisionPrompter::EncodeState(std::string_view state_text,
                                                                 int limit) const {
  constexpr std::string_view kWhat = "the state is";
  std::vector<Token> tokens = opening_;
  for (const Piece& piece : WordDecisionState(decision_, state_text))
    CANVASS_RETURN_IF_ERROR(EncodePiece(piece, kWhat, limit, tokens));
  CANVASS_RETURN_IF_ERROR(CheckLength(kWhat, std::ssize(tokens), limit));
  return tokens;
}

size_t DecisionPrompter::RowsOf(const Question& question) const {
  return HasLevelsApart(decision_, question) && question.read_labels ? question.outcomes.size()
                                                                     : RotationsOf(question);
}

absl::Status DecisionPrompter::CheckQuestion(const Question& question) const {
  if (question.layout == Layout::kQuestionsFirst)
    return Invalid(
        "this checkpoint was trained to read the state first, and takes no other layout");
  if (question.outcomes.size() <= decision_.max_options) return absl::OkStatus();
  return Invalid("it has ", question.outcomes.size(),
                 " options, and this checkpoint has labels for ", decision_.max_options);
}

absl::Status DecisionPrompter::AddRow(const Question& question, size_t index, int max_tokens,
                                      TokenTreeBuilder& builder, Prompt::Reading& reading) const {
  constexpr std::string_view kWhat = "together with the state it is";
  constexpr TokenTreeBuilder::Cursor kState = TokenTreeBuilder::kEndOfState;
  const DecisionRow row = WordDecisionRow(decision_, question, index, RowsOf(question));
  const bool points = decision_.reading == Reading::kPointer;
  std::vector<Token> tokens;
  std::vector<Label> labels;
  TokenTreeBuilder::Cursor end = kState;
  const int before = builder.NumTokens();
  for (const Piece& piece : row.pieces) {
    CANVASS_RETURN_IF_ERROR(EncodePiece(piece, kWhat, max_tokens, tokens));
    CANVASS_RETURN_IF_ERROR(
        CheckLength(kWhat, builder.Depth(end) + std::ssize(tokens), max_tokens));
    if (!points || !piece.ends_option) continue;
    end = builder.Extend(end, std::exchange(tokens, {}));
    builder.Split(end);
    labels.push_back({{builder.Depth(end)}, static_cast<int>(row.outcomes[labels.size()])});
  }
  for (size_t place = 0; !points && place < row.outcomes.size(); ++place)
    labels.push_back({{code_tokens_[place]}, static_cast<int>(row.outcomes[place])});
  tokens.insert(tokens.end(), closing_.begin(), closing_.end());
  end = decision_.reading == Reading::kTwoWay ? builder.Branch(end, tokens)
                                              : builder.Extend(end, tokens);
  CANVASS_RETURN_IF_ERROR(CheckLength(kWhat, builder.Depth(end), max_tokens));

  if (index == 0 && question.hidden_percent > 0)
    reading.hidden_ticket = builder.ReadExtra(end, {question.hidden_percent});
  if (index == 0 && question.probe_percent > 0) {
    reading.probe_ticket = builder.ReadExtra(end, {question.probe_percent});
    reading.probe_tokens = builder.NumTokens() - before;
  }
  if (!question.read_labels) return absl::OkStatus();
  reading.labels.emplace_back(std::move(labels), static_cast<int>(row.outcomes.size()), builder,
                              end, decision_.Temperature(question.kind, row.outcomes.size()));
  if (index == 0 && question.label_mass && !points)
    reading.total_ticket = builder.ReadExtra(end, {});
  return absl::OkStatus();
}

absl::StatusOr<Prompt> DecisionPrompter::Write(std::string_view state_text,
                                               std::span<const Question> asked,
                                               const Limits& limits) const {
  CANVASS_ASSIGN_OR_RETURN(std::vector<Token> state, EncodeState(state_text, limits.prompt_tokens));
  TokenTreeBuilder builder(std::move(state));
  Prompt prompt;
  for (const Question& question : asked) {
    Prompt::Reading& reading =
        prompt.readings.emplace_back(Prompt::Reading{.outcomes = question.outcomes.size()});
    if (reading.outcomes == 1) {
      reading.labels.emplace_back(std::vector{Label{}}, 1, builder, TokenTreeBuilder::kEndOfState);
      continue;
    }
    reading.levels_apart = HasLevelsApart(decision_, question);
    absl::Status status = CheckQuestion(question);
    for (size_t i = 0; status.ok() && i < RowsOf(question); ++i) {
      if (limits.cancelled.stop_requested()) return absl::CancelledError("the caller has gone");
      status = AddRow(question, i, limits.prompt_tokens, builder, reading);
    }
    CANVASS_RETURN_IF_ERROR(Within("question " + Quoted(question.id), status));
    CANVASS_RETURN_IF_ERROR(CheckLength(
        absl::StrCat("the state and the first ", prompt.readings.size(), " questions are"),
        builder.NumTokens(), limits.request_tokens));
  }
  prompt.tokens = builder.Build();
  prompt.tokens.tree.reading = decision_.reading;
  return prompt;
}

// Of a score whose levels are read apart, it shows the first level's prompt.
absl::StatusOr<Prompter::Shown> DecisionPrompter::Show(std::string_view state_text,
                                                       const Question& asked,
                                                       int /*max_tokens*/) const {
  CANVASS_RETURN_IF_ERROR(Within("question " + Quoted(asked.id), CheckQuestion(asked)));
  const DecisionRow row = WordDecisionRow(decision_, asked, 0, 1);
  Shown shown{markup_.before, std::vector<std::vector<std::string>>(row.outcomes.size())};
  for (const Piece& piece : WordDecisionState(decision_, state_text)) shown.text += piece.text;
  for (const Piece& piece : row.pieces) shown.text += piece.text;
  shown.text += markup_.after;
  for (size_t place = 0; !code_tokens_.empty() && place < row.outcomes.size(); ++place)
    shown.labels[row.outcomes[place]] = {decision_.code_lead + decision_.codes[place]};
  return shown;
}

absl::StatusOr<std::vector<Token>> DecisionPrompter::WriteOpenEnded(
    const std::optional<std::string>& state_text, std::string_view text, bool raw,
    int max_tokens) const {
  if (decision_.reading == Reading::kNextToken)
    return Prompter::WriteOpenEnded(state_text, text, raw, max_tokens);
  return Invalid("this decision checkpoint is not read as a causal model, and cannot generate");
}

}  // namespace canvass
