// The questions and options that all the rows of a file share.
#pragma once

#include "common/config/settings.h"
#include "learn/cases/rows.h"

namespace canvass {

// From --questions and --layout. The file is a request, whose state is ignored, or just the object
// of its questions. They are checked against `limits`, unless a server will do that.
absl::StatusOr<v1::AnswerRequest> ReadQuestionsFile(const InputOptions& options,
                                                    const RequestLimits* limits);

// Opens the rows to which `asked` will be put, keeping its questions' columns out of the state.
absl::StatusOr<std::unique_ptr<RowReader>> OpenRows(InputOptions options,
                                                    const v1::AnswerRequest& asked);

// The whole of a UTF-8 file that a command line names; "-" is standard input.
absl::StatusOr<std::string> ReadTextArgument(const std::string& path);

// Gives a row the shared questions, if there are any, and the shared options.
void ShareQuestions(const v1::AnswerRequest& asked, v1::AnswerRequest& row);

}  // namespace canvass
