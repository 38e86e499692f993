// Guesses the next tokens of a generation, for the model to check in one pass.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "worker/engine/cache/cache_scope.h"
#include "worker/engine/generate/sampling.h"
#include "worker/engine/strategies/layout.h"
#include "worker/models/model.h"

namespace canvass {

// For one generation. A wrong guess costs only time.
class Drafter {
 public:
  static constexpr int kGrades = 4;

  struct Proposal {
    Token token;
    int grade;  // Below kGrades. Proposals of one grade are about equally often right.
  };

  virtual ~Drafter() = default;

  // Comes before up to `count` proposals after `text`. If it returns a layout, the model computes
  // that first, for Take().
  virtual std::optional<Layout> Begin(std::span<const Token> /*text*/, int /*count*/) {
    return std::nullopt;
  }
  virtual void Take(std::span<const std::vector<float>> /*values*/) {}
  // The token after `text`, which ends in the proposals so far. The draw's mask must allow it.
  virtual std::optional<Proposal> Propose(std::span<const Token> text, const TokenDraw& draw) = 0;
};

// A smaller model with the same tokens, and its cache. Use it from the engine's thread.
struct DraftModel {
  explicit DraftModel(Model& small) : model(small), cache(limits.num_pages, limits.num_snapshots) {}

  Model& model;
  const Model::Limits limits = model.limits();
  PrefixCache cache;
};

// What followed the last tokens where they came before. `spellings` must outlive the drafter.
std::unique_ptr<Drafter> MakeNgramDrafter(std::span<const std::string> spellings);
// `draft` must outlive the drafter.
std::unique_ptr<Drafter> MakeModelDrafter(DraftModel& draft, CacheScope scope);
// The model itself fills in a canvas of masks.
std::unique_ptr<Drafter> MakeCanvasDrafter(const Diffusion& diffusion);

}  // namespace canvass
