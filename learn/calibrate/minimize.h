// Finds the minimum of a smooth convex function.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"

namespace canvass {

// Returns its value at the first argument, and adds its gradient to the second, which is zeros.
using Objective = absl::FunctionRef<double(std::span<const double>, std::span<double>)>;

// L-BFGS from `x`.
void Minimize(Objective objective, std::vector<double>& x, int max_steps);

double Dot(std::span<const double> a, std::span<const double> b);
// y += factor * x
void AddScaled(double factor, std::span<const double> x, std::span<double> y);

}  // namespace canvass
