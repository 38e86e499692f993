// What rank 0 and its followers tell each other. They are one program on one machine, so values
// travel as they lie in memory.
#pragma once

#include <cstring>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/base/gpus.h"
#include "common/model/diffusion.h"
#include "worker/parallel/group.h"
#include "worker/pass.h"

namespace canvass {

// A follower is sent a JoinCommand, a LoadCommand and then any number of passes. It answers all but
// the first with an Outcome, and stops when its socket closes.

struct JoinCommand {
  Rank rank;
  int gpu = kNoGpu;
  std::string nccl_id;  // On a GPU.
  int pmi_socket = -1;  // On the CPU.
  bool json_logs = false;
};

struct LoadCommand {
  std::string config_path;
  std::vector<std::string> weight_paths;
  std::string dtype;
  bool plain = false;
  int threads = 1;
  int pass_tokens = 0;
  int64_t cache_bytes = 0;
  Diffusion diffusion;
  std::string adapter;
  std::string weights_dir;
};

struct Outcome {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string message;
};

// Structured bindings, so that a field that is added and not sent does not compile.
template <typename T>
auto FieldsOf(T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Outcome>) {
    auto& [a, b] = value;
    return std::tie(a, b);
  } else if constexpr (std::is_same_v<Plain, Pass>) {
    auto& [a, b, c] = value;
    return std::tie(a, b, c);
  } else if constexpr (std::is_same_v<Plain, Readout>) {
    auto& [a, b, c, d] = value;
    return std::tie(a, b, c, d);
  } else if constexpr (std::is_same_v<Plain, JoinCommand>) {
    auto& [a, b, c, d, e] = value;
    return std::tie(a, b, c, d, e);
  } else {
    static_assert(std::is_same_v<Plain, LoadCommand> || std::is_same_v<Plain, Segment>);
    auto& [a, b, c, d, e, f, g, h, i, j] = value;
    return std::tie(a, b, c, d, e, f, g, h, i, j);
  }
}

// Copied whole. The views in a Readout would not survive that.
template <typename T>
concept Flat =
    std::is_trivially_copyable_v<T> && !std::ranges::range<T> && !std::is_same_v<T, Readout>;

// Each value starts at a multiple of this, so that arrays can be read where they lie.
inline size_t Aligned(size_t bytes) { return (bytes + 7) / 8 * 8; }

template <typename T>
void Encode(const T& value, std::string& message) {
  const auto append = [&](const void* data, size_t bytes) {
    message.append(static_cast<const char*>(data), bytes).resize(Aligned(message.size()));
  };
  if constexpr (Flat<T>) {
    append(&value, sizeof(value));
  } else if constexpr (!std::ranges::range<T>) {
    std::apply([&](const auto&... field) { (Encode(field, message), ...); }, FieldsOf(value));
  } else if constexpr (Encode(value.size(), message); Flat<typename T::value_type>) {
    append(value.data(), std::span(value).size_bytes());
  } else {
    for (const auto& item : value) Encode(item, message);
  }
}

// Takes `value` off the front of `message`, into which its spans then point.
template <typename T>
void Decode(std::string_view& message, T& value) {
  const auto take = [&](size_t bytes) {
    return std::exchange(message, message.substr(Aligned(bytes))).data();  // Throws if too short.
  };
  if constexpr (Flat<T>) {
    std::memcpy(&value, take(sizeof(value)), sizeof(value));
  } else if constexpr (!std::ranges::range<T>) {
    std::apply([&](auto&... field) { (Decode(message, field), ...); }, FieldsOf(value));
  } else {
    using Item = T::value_type;
    size_t count = 0;
    Decode(message, count);
    if constexpr (Flat<Item>) {
      const auto* items = reinterpret_cast<const Item*>(take(count * sizeof(Item)));
      value = T(items, items + count);
    } else {
      value.resize(count);
      for (Item& item : value) Decode(message, item);
    }
  }
}

template <typename T>
std::string Encoded(const T& value) {
  std::string message;
  Encode(value, message);
  return message;
}

template <typename T>
T Decoded(std::string_view message) {
  T value;
  Decode(message, value);
  return value;
}

}  // namespace canvass
