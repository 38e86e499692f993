// Averages the read-outs of a node's tokens, which may come in several passes.
#pragma once

#include <span>
#include <vector>

namespace canvass {

// It adds in order of position, so the means do not depend on where the passes were cut.
class MeanPool {
 public:
  // `values` has `per_token` read-outs for each of the next tokens.
  void Add(std::span<const std::vector<float>> values, size_t per_token) {
    sums_.resize(per_token);
    for (size_t i = 0; i < values.size(); ++i) {
      std::vector<double>& sum = sums_[i % per_token];
      sum.resize(values[i].size());
      for (size_t j = 0; j < sum.size(); ++j) sum[j] += values[i][j];
    }
  }

  // The result refers to this.
  std::span<const std::vector<float>> Means(size_t tokens) {
    for (const std::vector<double>& sum : sums_) {
      std::vector<float>& mean = means_.emplace_back();
      for (const double one : sum)
        mean.push_back(static_cast<float>(one / static_cast<double>(tokens)));
    }
    return means_;
  }

 private:
  std::vector<std::vector<double>> sums_;
  std::vector<std::vector<float>> means_;
};

}  // namespace canvass
