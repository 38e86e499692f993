// How much of a GPU the prefix cache may take.
#pragma once

#include <span>

#include "worker/kernels/status.h"
#include "worker/pass.h"

namespace canvass {

// A pass of `tokens` that takes much memory: it has many short branches, each of which gathers keys
// of its own; every row is read; and some are read for all logits.
Pass LargestPass(std::span<const Token> tokens);

// `memory` is as that pass has left it, and `graphs` is the most that will be captured.
int64_t CacheBudget(const GpuMemory& memory, int64_t graphs, int attention_layers);

}  // namespace canvass
