// Multi questions: from one message to a yes/no question for each label, and back.
#pragma once

#include <span>
#include <vector>

#include "canvass/v1/canvass.pb.h"
#include "scheduler/prompt/question.h"

namespace canvass {

// The question that stands for `multi.label`.
Question LabelQuestion(Question::Multi multi);

// How many of `questions`, from the first, came from one message.
size_t GroupSize(std::span<const Question> questions);

// `labels` are the answers to those questions of one multi question.
v1::Answer JoinLabels(std::span<const Question> questions, std::vector<v1::Answer> labels);

// The answers in order, with each multi answer replaced by those to its labels.
std::vector<const v1::Answer*> SplitLabels(const v1::AnswerResponse& response);

}  // namespace canvass
