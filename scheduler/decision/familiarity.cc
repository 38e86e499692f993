#include "scheduler/decision/familiarity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

namespace canvass {
namespace {

using Sketch = std::array<int8_t, Familiarity::kSketchSize>;

// The engine's sequence is fixed by the standard, so stored sketches stay comparable.
Sketch SketchOf(const Familiarity& fitted, std::span<const float> hidden) {
  std::array<double, Familiarity::kSketchSize> sums{};
  std::minstd_rand signs;  // NOLINT(bugprone-random-generator-seed)
  for (size_t j = 0; j < hidden.size(); ++j) {
    const double value = double{hidden[j] - fitted.mean[j]} * fitted.factors[j];
    sums[j % sums.size()] += (signs() >> 16) % 2 == 0 ? value : -value;
  }
  const auto [least, most] = std::ranges::minmax(sums);
  const double scale = 127 / std::max({most, -least, 1e-30});
  Sketch sketch{};
  std::ranges::transform(sums, sketch.begin(),
                         [&](double sum) { return static_cast<int8_t>(std::lround(sum * scale)); });
  return sketch;
}

double Product(std::span<const int8_t> first, std::span<const int8_t> second) {
  return std::inner_product(first.begin(), first.end(), second.begin(), 0);
}

// To the nearest of the kept cases, other than number `except`.
double Distance(const Familiarity& fitted, const Sketch& sketch, size_t except = SIZE_MAX) {
  const double own = Product(sketch, sketch);
  double nearest = 2;
  for (size_t i = 0; i < fitted.sketches.size() / sketch.size(); ++i) {
    if (i == except) continue;
    const auto other = std::span(fitted.sketches).subspan(i * sketch.size(), sketch.size());
    const double lengths = std::sqrt(own * Product(other, other));
    nearest = std::min(nearest, 1 - Product(sketch, other) / std::max(1.0, lengths));
  }
  return std::max(nearest, 0.0);
}

}  // namespace

Familiarity Familiarity::Fit(std::span<const std::span<const float>> cases, size_t most_cases,
                             double false_rate, std::vector<bool>& familiar) {
  const auto count = static_cast<double>(cases.size());
  Familiarity fitted;
  for (size_t j = 0; j < cases[0].size(); ++j) {
    double sum = 0;
    double squares = 0;
    for (const auto& one : cases) sum += one[j];
    for (const auto& one : cases) squares += std::pow(one[j] - sum / count, 2);
    fitted.mean.push_back(static_cast<float>(sum / count));
    fitted.factors.push_back(squares > 1e-12 ? static_cast<float>(std::sqrt(count / squares)) : 0);
  }
  std::vector<size_t> places(cases.size(), SIZE_MAX);
  const size_t kept = std::min(most_cases, cases.size());
  for (size_t place = 0; place < kept; ++place) {
    const size_t i = place * cases.size() / kept;
    places[i] = place;
    std::ranges::copy(SketchOf(fitted, cases[i]), std::back_inserter(fitted.sketches));
  }
  std::vector<double> distances;
  distances.reserve(cases.size());
  for (size_t i = 0; i < cases.size(); ++i)
    distances.push_back(Distance(fitted, SketchOf(fitted, cases[i]), places[i]));
  std::vector<double> sorted = distances;
  std::ranges::sort(sorted, std::greater());
  const auto beyond = static_cast<size_t>(false_rate * (count + 1));
  fitted.max_distance = sorted[std::max<size_t>(beyond, 1) - 1];
  for (const double distance : distances) familiar.push_back(distance <= fitted.max_distance);
  return fitted;
}

bool Familiarity::Knows(std::span<const float> hidden) const {
  return Distance(*this, SketchOf(*this, hidden)) <= max_distance;
}

}  // namespace canvass
