// Sends many requests to one model, through overload and outages.
#pragma once

#include "client/client.h"

namespace canvass {

// Has the server check the questions, and returns the model that will answer.
absl::StatusOr<v1::Model> FindAnsweringModel(Client& client, v1::AnswerRequest asked);

// If the request names a set and has no questions, gives it those of the set.
absl::Status AddQuestionsOfSet(Client& client, v1::AnswerRequest& request);

// A name by which no roll-out or change of alias can bring another revision.
std::string PinnedName(const v1::Model& model);
// All that its answers depend on.
std::string Identity(const v1::Model& model);

// Waits out overload for ever, and an outage for a while.
absl::StatusOr<v1::AnswerResponse> AskPatiently(Client& client, const v1::AnswerRequest& request);

// The model as files of format version 1 name it.
v1::Model AsInVersion1(v1::Model model);

}  // namespace canvass
