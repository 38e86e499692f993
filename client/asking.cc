#include "client/asking.h"

#include <thread>

#include "common/hub/revision.h"

namespace canvass {
namespace {

// How long a server may be away before the batch stops, to be resumed later.
constexpr auto kOutagePatience = std::chrono::minutes(2);

}  // namespace

absl::StatusOr<v1::Model> FindAnsweringModel(Client& client, v1::AnswerRequest asked) {
  asked.set_model(client.model());
  asked.mutable_state()->set_text("");
  CANVASS_ASSIGN_OR_RETURN(const v1::CountTokensResponse count,
                           client.CallAndWait(&v1::Canvass::Stub::CountTokens, asked));
  if (count.longest_prompt_tokens() > count.max_tokens() ||
      count.input_tokens() > count.max_request_tokens()) {
    return Invalid("the questions are too long even with no state: ", count.input_tokens(),
                   " tokens, ", count.longest_prompt_tokens(), " of them in one; the limits are ",
                   count.max_request_tokens(), " and ", count.max_tokens());
  }
  CANVASS_ASSIGN_OR_RETURN(
      const v1::ListModelsResponse listed,
      client.CallAndWait(&v1::Canvass::Stub::ListModels, v1::ListModelsRequest()));
  for (const v1::Model& model : listed.models()) {
    if (model.name() == count.model() && model.revision() == count.revision()) return model;
  }
  return absl::UnavailableError(count.model() + " is no longer served");
}

absl::Status AddQuestionsOfSet(Client& client, v1::AnswerRequest& request) {
  const std::string& name = request.options().set();
  if (name.empty() || !request.questions().empty()) return absl::OkStatus();
  // The server chooses among the set's fits, or says what is wrong with its name.
  CANVASS_ASSIGN_OR_RETURN(const v1::Model model, FindAnsweringModel(client, request));
  CANVASS_ASSIGN_OR_RETURN(
      const v1::ListModelsResponse listed,
      client.CallAndWait(&v1::Canvass::Stub::ListModels, v1::ListModelsRequest()));
  for (const v1::QuestionSet& set : listed.sets()) {
    if (set.name() == name && set.model() == model.name())
      *request.mutable_questions() = set.questions();
  }
  return request.questions().empty() ? absl::UnavailableError(name + " is no longer served")
                                     : absl::OkStatus();
}

absl::StatusOr<v1::AnswerResponse> AskPatiently(Client& client, const v1::AnswerRequest& request) {
  Clock::time_point last_heard = Clock::now();
  while (true) {
    absl::StatusOr<v1::AnswerResponse> response = client.Call(&v1::Canvass::Stub::Answer, request);
    const int hint_ms = RetryAfterMs(response.status());
    if (hint_ms > 0) last_heard = Clock::now();
    if (hint_ms == 0 &&
        (!absl::IsUnavailable(response.status()) || Clock::now() > last_heard + kOutagePatience))
      return response;
    const auto until = Clock::now() + std::chrono::milliseconds(hint_ms > 0 ? hint_ms : 500);
    while (Clock::now() < until && !client.cancelled())
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

std::string PinnedName(const v1::Model& model) {
  const std::string name = BaseName(model.name(), model.adapter());
  return name.ends_with("@" + model.revision()) ? name : name + "@" + model.revision();
}

std::string Identity(const v1::Model& model) {
  std::string identity = absl::StrCat(BaseName(model.name(), model.adapter()), " ",
                                      model.revision(), " ", model.dtype());
  if (model.rotations() > 1) absl::StrAppend(&identity, " rotations ", model.rotations());
  if (!model.calibration().empty())
    absl::StrAppend(&identity, " calibration ", model.calibration());
  return identity;
}

v1::Model AsInVersion1(v1::Model model) {
  model.set_revision(Version1Revision(model.revision()));
  return model;
}

}  // namespace canvass
