// Stand-ins for the libraries that exist only for CUDA. They add up in the order that the real ones
// do, as far as that bears on identical bits.
#pragma once

#include "worker/kernels/cuda/calls.h"

namespace canvass::harness {

// Each sum is taken in `pieces`, which are then added. One piece is a product without split-K.
void Multiply(const cuda::ProductCall& call, int pieces = 1);

// FlashAttention-2 on bf16. It takes a sequence's keys in tiles, counted from the first key and
// visited from the last, and rounds the weights to bf16. It writes only the sequences' own rows.
void FlashAttention(const cuda::AttendCall& call);

}  // namespace canvass::harness
