#include "common/text/token_tree.h"

#include <gtest/gtest.h>

namespace canvass {
namespace {

using Tokens = std::vector<Token>;
constexpr auto kState = TokenTreeBuilder::kEndOfState;

TEST(TokenTreeBuilderTest, SharedTokensAndLabelsAppearOnce) {
  TokenTreeBuilder builder({1, 2});
  const int first = builder.Read(builder.Extend(kState, Tokens{3, 4, 5}), 9);
  const int second = builder.Read(builder.Extend(kState, Tokens{3, 4, 6, 7}), 8);
  EXPECT_EQ(builder.Read(builder.Extend(kState, Tokens{3, 4, 5}), 9), first);

  const auto [tree, logit_of_ticket, extra_of_ticket] = builder.Build();

  ASSERT_EQ(tree.nodes.size(), 4);
  EXPECT_TRUE(tree.Validate(10).ok());
  EXPECT_EQ(tree.nodes[0].tokens, (Tokens{1, 2}));
  EXPECT_EQ(tree.nodes[1].tokens, (Tokens{3, 4}));
  EXPECT_EQ(tree.nodes[2 + logit_of_ticket[first]].tokens, (Tokens{5}));
  EXPECT_EQ(tree.nodes[2 + logit_of_ticket[second]].tokens, (Tokens{6, 7}));
  EXPECT_EQ(tree.NumTokens(), 7);
  EXPECT_EQ(builder.NumTokens(), 7);
  EXPECT_EQ(tree.Depth(), 6);
}

TEST(TokenTreeBuilderTest, AReadEndsANodeEvenIfThePromptGoesOn) {
  TokenTreeBuilder builder({1});
  const auto middle = builder.Extend(kState, Tokens{2, 3});
  builder.Read(middle, 7);
  builder.Read(builder.Extend(middle, Tokens{4}), 8);

  const TokenTree tree = builder.Build().tree;

  ASSERT_EQ(tree.nodes.size(), 3);
  EXPECT_EQ(tree.nodes[1].labels, (Tokens{7}));
  EXPECT_EQ(tree.nodes[2].labels, (Tokens{8}));
}

TEST(TokenTreeTest, ValidateRefusesMalformedTrees) {
  const std::vector<TokenTree> trees = {
      {},
      {{{-1, {}, {}}}},
      {{{0, {1}, {}}}},
      {{{-1, {10}, {}}}},
      {{{-1, {1}, {-1}}}},
      {{{-1, {1}, {}}, {-1, {1}, {}}}},
      {{{-1, {1}, {}}, {5, {1}, {}}}},
      {{{-1, {1}, {}}, {0, {1}, {}}, {0, {2}, {}}, {1, {1}, {}}}},
  };
  for (size_t i = 0; i < trees.size(); ++i) {
    EXPECT_TRUE(absl::IsInvalidArgument(trees[i].Validate(10))) << "tree " << i;
  }
}

}  // namespace
}  // namespace canvass
