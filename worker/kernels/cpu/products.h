// Matrix products on all threads. Each sum takes its terms in the order of the inputs, so its bits
// do not depend on the other rows or on the number of threads.
#pragma once

#include "worker/kernels/cpu/matrix.h"

namespace canvass::cpu {

// y = x * transpose(matrix) + bias, [rows, outputs]. With `add`, that is added to y.
void Multiply(const InputRows& x, const Matrix& matrix, float* y, bool add);

// y = activation(x times `gate`) * (x times `up`). The two matrices have the same layout.
void MultiplyGated(const InputRows& x, Activation activation, const Matrix& gate, const Matrix& up,
                   Numbers y);

}  // namespace canvass::cpu
