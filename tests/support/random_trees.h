// Seeded random requests for property tests.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "common/text/token_tree.h"

namespace canvass {

class RandomTrees {
 public:
  // One prompt: a state and then `question`, read for `labels`.
  struct Question {
    std::vector<Token> tokens;
    std::vector<Token> labels;
  };

  // A tree, and for each question where the logits of its labels land.
  struct Request {
    TokenTree tree;
    std::vector<std::vector<int>> logits;
  };

  RandomTrees(unsigned seed, int vocab_size) : random_(seed), vocab_size_(vocab_size) {}

  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  // A beginning of `like`, followed by fresh tokens. Never empty.
  std::vector<Token> Tokens(int max_fresh, std::vector<Token> like = {}) {
    like.resize(Between(0, static_cast<int>(like.size())));
    for (int n = Between(like.empty() ? 1 : 0, max_fresh); n > 0; --n) {
      like.push_back(Between(0, vocab_size_ - 1));
    }
    return like;
  }

  // Some begin alike, so that branches nest.
  std::vector<Question> Questions(int count, int max_fresh) {
    std::vector<Question> questions;
    for (int i = 0; i < count; ++i) {
      const auto like = i > 0 ? questions[Between(0, i - 1)].tokens : std::vector<Token>();
      questions.push_back({Tokens(max_fresh, like), {Between(0, 4), Between(5, 9), 10}});
    }
    return questions;
  }

  static Request Merge(const std::vector<Token>& state, const std::vector<Question>& questions) {
    TokenTreeBuilder builder(state);
    Request request;
    for (const Question& question : questions) {
      const auto end = builder.Extend(TokenTreeBuilder::kEndOfState, question.tokens);
      auto& tickets = request.logits.emplace_back();
      for (const Token label : question.labels) tickets.push_back(builder.Read(end, label));
    }
    auto built = builder.Build();
    request.tree = std::move(built.tree);
    for (auto& tickets : request.logits) {
      for (int& ticket : tickets) ticket = built.logit_of_ticket[ticket];
    }
    return request;
  }

  // A branch per question, in a random order, with nothing shared but the state.
  Request Shuffle(const std::vector<Token>& state, const std::vector<Question>& questions) {
    std::vector<int> order(questions.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    Request request{.tree = {{{-1, state, {}}}},
                    .logits = std::vector<std::vector<int>>(order.size())};
    int logit = 0;
    for (const int i : order) {
      request.tree.nodes.push_back({0, questions[i].tokens, questions[i].labels});
      for (size_t n = questions[i].labels.size(); n > 0; --n) request.logits[i].push_back(logit++);
    }
    return request;
  }

  Request Either(const std::vector<Token>& state, const std::vector<Question>& questions) {
    return Between(0, 1) == 0 ? Merge(state, questions) : Shuffle(state, questions);
  }

  const char* Strategy() { return Between(0, 1) == 0 ? "fork_kv" : "single_pass"; }

 private:
  std::mt19937 random_;
  int vocab_size_;
};

}  // namespace canvass
