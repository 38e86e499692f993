// Writes evaluations for people and for programs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "learn/eval/comparison.h"

namespace canvass {

// The first row is the header.
std::vector<std::vector<std::string>> ScoreTable(const Evaluation& evaluation);
// The same for what would be acted on: each question, and each class of one.
std::vector<std::vector<std::string>> ActionTable(const Evaluation& evaluation);
std::vector<std::vector<std::string>> ClassTable(const Actions& actions);
// A sentence each on what the table leaves out.
std::vector<std::string> ScoreRemarks(const Evaluation& evaluation);

std::string FormatEvaluationsAsText(const std::string& model,
                                    std::span<const Evaluation> evaluations,
                                    const std::optional<Comparison>& comparison);
std::string FormatEvaluationsAsJson(const Readings& readings,
                                    std::span<const Evaluation> evaluations,
                                    const std::optional<Comparison>& comparison);
// One page that loads nothing, with plots and the worst mistakes.
std::string FormatEvaluationsAsHtml(const std::string& model,
                                    std::span<const Evaluation> evaluations);

}  // namespace canvass
