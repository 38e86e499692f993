// Holds our declarations of llguidance's C interface to the library. A field or an argument in the
// wrong place gives a wrong value here.
#include "worker/grammar/llguidance.h"

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <memory>
#include <string>

namespace canvass::llg {
namespace {

TEST(LlguidanceTest, ItIsThePinnedVersion) {
  const std::string version = llg_get_version();
  EXPECT_NE(version.find("llguidance@" LLGUIDANCE_VERSION " "), std::string::npos) << version;
}

TEST(LlguidanceTest, ItsDefaultsLandInOurFieldsAndNotBeyond) {
  struct {
    MatcherInit init;
    std::array<unsigned char, 64> beyond;
  } guarded{};
  std::memset(&guarded, 0xaa, sizeof(guarded));
  const auto* tokenizer = reinterpret_cast<const Tokenizer*>(&guarded);
  llg_constraint_init_set_defaults(&guarded.init, tokenizer);
  const MatcherInit& init = guarded.init;
  EXPECT_EQ(init.tokenizer, tokenizer);
  EXPECT_EQ(std::tie(init.buffer_log_level, init.stderr_log_level), std::tuple(0, 1));
  EXPECT_EQ(std::tie(init.fast_forward, init.backtrack), std::tuple(false, false));
  const auto [items, first_fuel, fuel, step_items, states, size, precompute, verbose] = init.limits;
  EXPECT_EQ(std::tie(items, first_fuel, fuel, step_items, states, size, precompute, verbose),
            std::tuple(2000, 1'000'000, 200'000, 50'000, 250'000, 500'000, true, true));
  for (const unsigned char byte : guarded.beyond) ASSERT_EQ(byte, 0xaa);
}

TEST(LlguidanceTest, EachFieldOfATokenizerAndEachFunctionTakesEffect) {
  constexpr std::array<uint32_t, 5> kLengths = {1, 1, 4, 1, 2};
  int calls = 0;
  const auto tokenize = [](const void* context, const char* bytes, size_t length, uint32_t* tokens,
                           size_t room) {
    ++*static_cast<int*>(const_cast<void*>(context));
    const bool opens = length > 0 && bytes[0] == '[' && room > 0;
    if (opens) tokens[0] = 0;
    return size_t{opens};
  };
  const TokenizerInit words{.vocab_size = 5,
                            .end_token = 4,
                            .token_lengths = kLengths.data(),
                            .token_bytes = "[]nullx\xff!",
                            .tokenize_needs_utf8 = true,
                            .tokenize = tokenize,
                            .context = &calls};
  std::array<char, 256> error{};
  const std::unique_ptr<Tokenizer, void (*)(Tokenizer*)> tokenizer(
      llg_new_tokenizer(&words, error.data(), error.size()), llg_free_tokenizer);
  ASSERT_NE(tokenizer, nullptr) << error.data();

  MatcherInit init{};
  llg_constraint_init_set_defaults(&init, tokenizer.get());
  init.stderr_log_level = 0;
  const std::unique_ptr<Matcher, void (*)(Matcher*)> matcher(
      llg_new_matcher(
          &init, "json_schema",
          R"({"type": "array", "items": {"type": "null"}, "x-guidance": {"whitespace_flexible": false}})"),
      llg_free_matcher);
  const auto mask = [&] {
    uint32_t bits = 0;
    EXPECT_EQ(llg_matcher_compute_mask_into(matcher.get(), &bits, sizeof(bits)), 0);
    return bits;
  };
  EXPECT_EQ(mask(), 0b00001);
  EXPECT_GT(calls, 0);
  EXPECT_EQ(llg_matcher_consume_token(matcher.get(), 0), 0);
  EXPECT_EQ(mask(), 0b00110);
  EXPECT_EQ(llg_matcher_consume_token(matcher.get(), 1), 0);
  EXPECT_EQ(mask(), 0b10000);
  EXPECT_EQ(llg_matcher_rollback(matcher.get(), 1), 0);
  EXPECT_EQ(mask(), 0b00110);
  EXPECT_EQ(llg_matcher_get_error(matcher.get()), nullptr);
  EXPECT_NE(llg_matcher_consume_token(matcher.get(), 3), 0);
  EXPECT_NE(llg_matcher_get_error(matcher.get()), nullptr);
}

}  // namespace
}  // namespace canvass::llg
