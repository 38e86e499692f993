// Makes one more case out of each option of a choice that has few labels for each.
//
// An anchor's state is the option's own name and description. It shows a head where that option
// lies among the hidden states, even if no labelled case has it.
#pragma once

#include <span>
#include <vector>

#include "learn/cases/cases.h"

namespace canvass {

// Each has one question, which is in at least `min_labels` of `cases`.
std::vector<LabelledCase> MakeAnchors(std::span<const LabelledCase> cases, int min_labels);

}  // namespace canvass
