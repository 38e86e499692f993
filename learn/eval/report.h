// Writes evaluations for people and for programs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "learn/eval/evaluation.h"

namespace canvass {

// The first row is the header.
std::vector<std::vector<std::string>> ScoreTable(const Evaluation& evaluation);
// A sentence each on what the table leaves out.
std::vector<std::string> ScoreRemarks(const Evaluation& evaluation);

std::string FormatEvaluationsAsText(const std::string& model,
                                    std::span<const Evaluation> evaluations);
std::string FormatEvaluationsAsJson(const Readings& readings,
                                    std::span<const Evaluation> evaluations);
// One page that loads nothing, with plots and the worst mistakes.
std::string FormatEvaluationsAsHtml(const std::string& model,
                                    std::span<const Evaluation> evaluations);

}  // namespace canvass
