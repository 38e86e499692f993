// Asks a model the same questions in many ways, and counts the logits whose bits differ.
#pragma once

#include <ATen/Parallel.h>

#include <bit>

#include "tests/support/random_model.h"
#include "tests/support/random_trees.h"
#include "worker/engine/engine.h"

namespace canvass {

inline RandomTrees::Request TwoWayRequest(const std::vector<Token>& state,
                                          const std::vector<RandomTrees::Question>& questions) {
  RandomTrees::Request request{{{{.tokens = state}}, TokenTree::Reading::kTwoWay}};
  int next = 0;
  for (const auto& [tokens, labels] : questions) {
    request.tree.nodes.push_back({0, tokens, labels});
    std::vector<int>& places = request.logits.emplace_back(labels.size());
    for (int& place : places) place = next++;
  }
  return request;
}

// A state with its questions, and each one's logits when it is a prompt of its own.
struct Topic {
  Topic(Model& model, RandomTrees& random, std::vector<Token> tokens, bool two_way)
      : state(std::move(tokens)), questions(random.Questions(6, 20)), two_way(two_way) {
    for (const RandomTrees::Question& question : questions) {
      TokenTree prompt{{{-1, state, question.labels}}};
      std::ranges::copy(question.tokens, std::back_inserter(prompt.nodes[0].tokens));
      if (two_way) prompt = TwoWayRequest(state, {question}).tree;
      alone.push_back(Engine(model, 1024).Run(prompt, "single_pass").value().logits);
    }
  }

  // The logits whose bits are not those of `alone`. `places` are as in RandomTrees::Request.
  int CountDifferent(const JobResult& result, std::span<const std::vector<int>> places) const {
    int different = 0;
    for (size_t q = 0; q < places.size(); ++q) {
      for (size_t i = 0; i < places[q].size(); ++i) {
        different +=
            std::bit_cast<int>(result.logits.at(places[q][i])) != std::bit_cast<int>(alone[q][i]);
      }
    }
    return different;
  }

  std::vector<Token> state;
  std::vector<RandomTrees::Question> questions;
  bool two_way;
  std::vector<std::vector<float>> alone;
};

struct Tally {
  int requests = 0;
  int different = 0;  // Logits.
  int fresh = 0, partly_cached = 0, cached = 0;
  int shared_passes = 0;
};

inline void Ask(Engine& engine, const Topic& topic, RandomTrees& random, Tally& tally) {
  auto asked = topic.questions;
  asked.resize(random.Between(1, static_cast<int>(asked.size())));
  const RandomTrees::Request request =
      topic.two_way ? TwoWayRequest(topic.state, asked) : random.Either(topic.state, asked);
  const auto check = [&, places = request.logits](const absl::StatusOr<JobResult>& result) {
    ++tally.requests;
    const size_t cached = result.value().cached_tokens;
    ++(cached == 0                   ? tally.fresh
       : cached < topic.state.size() ? tally.partly_cached
                                     : tally.cached);
    tally.different += topic.CountDifferent(*result, places);
  };
  engine.Submit({.tree = request.tree, .strategy = random.Strategy(), .finish = check});
}

// Each request has a random strategy, tree, neighbours, size of pass and number of threads, and
// finds in a small cache whatever the ones before it have left.
// The first state has at least `least_tokens`.
inline Tally AskAtRandom(Model& model, int requests, size_t least_tokens = 0,
                         bool two_way = false) {
  constexpr int kStateTokens = 170;
  RandomTrees random(1, RandomModel::kVocabSize);
  Tally tally;
  while (tally.requests < requests) {
    at::set_num_threads(1);
    std::vector<Token> first = random.Tokens(kStateTokens);
    while (first.size() < least_tokens) first.push_back(random.Tokens(1)[0]);
    std::vector<Topic> topics = {{model, random, first, two_way}};
    topics.emplace_back(model, random, random.Tokens(100, topics[0].state), two_way);
    topics.emplace_back(model, random, random.Tokens(kStateTokens), two_way);
    for (const int pass_tokens : {random.Between(9, 40), random.Between(41, 200), 1024}) {
      Engine engine(model, pass_tokens);
      for (int left = 12; left > 0 || !engine.idle();) {
        for (int n = random.Between(0, 3) / 2 * random.Between(1, 3); n > 0 && left > 0;
             --n, --left)
          Ask(engine, topics[random.Between(0, 2)], random, tally);
        at::set_num_threads(random.Between(1, 3));
        for (int steps = random.Between(1, 12); steps > 0; --steps)
          tally.shared_passes += engine.Step().jobs > 1;
      }
    }
  }
  return tally;
}

}  // namespace canvass
