#include "learn/calibrate/minimize.h"

#include <lbfgs.h>

#include <algorithm>

namespace canvass {

double Dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

void AddScaled(double factor, std::span<const double> x, std::span<double> y) {
#pragma omp simd
  for (size_t i = 0; i < x.size(); ++i) y[i] += factor * x[i];
}

void Minimize(Objective objective, std::vector<double>& x, int max_steps) {
  lbfgs_parameter_t settings;
  lbfgs_parameter_init(&settings);
  settings.max_iterations = max_steps;
  settings.past = 3;  // It stops once three steps have gained less than `delta` of the value.
  settings.delta = 1e-6;
  const auto evaluate = [](void* own, const double* at, double* gradient, int size,
                           double /*step*/) {
    std::fill_n(gradient, size, 0);
    return (*static_cast<Objective*>(own))(std::span(at, size), std::span(gradient, size));
  };
  // However it ends, `x` is the best point found.
  lbfgs(static_cast<int>(x.size()), x.data(), nullptr, evaluate, nullptr, &objective, &settings);
}

}  // namespace canvass
