// A shuffle that is the same with every standard library.
#pragma once

#include <random>
#include <utility>
#include <vector>

namespace canvass {

template <typename Item>
void Shuffle(std::vector<Item>& items, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (size_t left = items.size(); left > 1; --left)
    std::swap(items[left - 1], items[random() % left]);
}

}  // namespace canvass
