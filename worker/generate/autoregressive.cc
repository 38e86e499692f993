#include "worker/generate/autoregressive.h"

#include "worker/generate/reply.h"
#include "worker/generate/sampling.h"

namespace canvass {
namespace {

// Each round asks for the whole text again, and the cache has all but its last token.
class Autoregressive final : public Task {
 public:
  Autoregressive(std::vector<Token> prompt, const Generation& generation, int max_new_tokens)
      : Task(static_cast<int>(prompt.size()) + max_new_tokens),
        temperature_(generation.temperature),
        noise_(generation.seed),
        reply_(generation, max_new_tokens, output_) {
    layout_.nodes.push_back(
        {.tokens = std::move(prompt), .readouts = {{.kind = Readout::Kind::kAllLogits}}});
  }

  void Take(std::span<const std::vector<float>> values) override {
    for (const std::vector<float>& logits : values)
      reply_.Add(Sample(logits, temperature_, noise_.Of(output_.evaluations++)));
  }

  bool NextRound() override {
    if (reply_.ended()) return false;
    layout_.nodes[0].tokens.push_back(output_.tokens.back());
    return true;
  }

 private:
  double temperature_;
  Noise noise_;
  Reply reply_;
};

}  // namespace

std::unique_ptr<Task> StartAutoregressive(std::vector<Token> prompt, const Generation& generation,
                                          int max_new_tokens) {
  return std::make_unique<Autoregressive>(std::move(prompt), generation, max_new_tokens);
}

}  // namespace canvass
