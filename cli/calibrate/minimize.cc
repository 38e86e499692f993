#include "cli/calibrate/minimize.h"

#include <cmath>
#include <deque>
#include <utility>

namespace canvass {
namespace {

struct Curvature {
  std::vector<double> move, change;  // In x, and in the gradient.
  double product;
};

// The gradient times the inverse of the Hessian that `history` suggests.
std::vector<double> NewtonStep(const std::deque<Curvature>& history, std::vector<double> step) {
  std::vector<double> shares(history.size());
  for (size_t i = history.size(); i-- > 0;) {
    shares[i] = Dot(history[i].move, step) / history[i].product;
    AddScaled(-shares[i], history[i].change, step);
  }
  const double scale =
      history.empty() ? 1 / std::sqrt(Dot(step, step))
                      : history.back().product / Dot(history.back().change, history.back().change);
  for (double& value : step) value *= scale;
  for (size_t i = 0; i < history.size(); ++i)
    AddScaled(shares[i] - Dot(history[i].change, step) / history[i].product, history[i].move, step);
  return step;
}

}  // namespace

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
  constexpr size_t kHistory = 8;
  std::deque<Curvature> history;
  std::vector<double> gradient(x.size());
  double value = objective(x, gradient);
  for (int steps = 0; steps < max_steps && Dot(gradient, gradient) > 1e-12; ++steps) {
    const std::vector<double> step = NewtonStep(history, gradient);
    const double promised = Dot(step, gradient);
    if (promised < 1e-6 * std::abs(value)) return;
    std::vector<double> next, next_gradient;
    double next_value = HUGE_VAL;
    for (double length = 2; !(next_value <= value - 1e-4 * length * promised);) {
      length /= 2;
      if (length < 1e-9) return;
      AddScaled(-length, step, next = x);
      next_gradient.assign(x.size(), 0);
      next_value = objective(next, next_gradient);
    }
    Curvature curvature{next, next_gradient};
    AddScaled(-1, std::exchange(x, next), curvature.move);
    AddScaled(-1, std::exchange(gradient, next_gradient), curvature.change);
    value = next_value;
    curvature.product = Dot(curvature.move, curvature.change);
    if (curvature.product > 0) history.push_back(std::move(curvature));
    if (history.size() > kHistory) history.pop_front();
  }
}

}  // namespace canvass
