// Draws tokens from logits.
#pragma once

#include <cmath>
#include <span>

#include "worker/engine/generate/grammar.h"
#include "worker/engine/strategies/noise.h"
#include "worker/pass.h"

namespace canvass {

// How the token at one position is drawn: the likeliest at temperature 0, and otherwise by the
// Gumbel-max trick. A drafter shares the noise, so it often draws the token that the model will.
struct TokenDraw {
  const TokenMask& mask;
  double temperature;
  Noise noise;

  // The least that From() needs. It refers to the mask.
  Readout Wanted() const {
    return {.kind = mask.listed.empty() ? Readout::Kind::kAllLogits : Readout::Kind::kLabelLogits,
            .labels = mask.listed};
  }

  // `logits` are those of Wanted(), or of all tokens.
  Token From(std::span<const float> logits) const {
    const bool listed = logits.size() == mask.listed.size();
    Token best = 0;
    double best_score = -HUGE_VAL;
    for (int i = 0; i < std::ssize(logits); ++i) {
      const Token token = listed ? mask.listed[i] : i;
      if (!mask.Allows(token)) continue;
      const double score =
          logits[i] -
          (temperature > 0 ? temperature * std::log(-std::log(noise.Uniform(token))) : 0);
      if (score <= best_score) continue;
      best = token;
      best_score = score;
    }
    return best;
  }
};

}  // namespace canvass
