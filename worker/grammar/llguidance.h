// The part of llguidance's C interface that we call. Its wheels have the library but no header, so
// tests/worker/llguidance_test.cc holds these declarations to the library.
#pragma once

#include <cstddef>
#include <cstdint>

namespace canvass::llg {

struct Tokenizer;
struct Matcher;

struct TokenizerInit {
  uint32_t vocab_size;
  uint32_t end_token;
  const uint32_t* token_lengths;
  const char* token_bytes;
  const char* tokenizer_json;
  bool tokenize_needs_utf8;
  size_t (*tokenize)(const void* context, const char* bytes, size_t length, uint32_t* tokens,
                     size_t room);
  bool greedy;
  const void* context;
  const char* const* slices;
};

struct MatcherInit {
  struct Limits {
    size_t max_items_in_row;
    uint64_t initial_lexer_fuel;
    uint64_t step_lexer_fuel;
    size_t step_max_items;
    size_t max_lexer_states;
    size_t max_grammar_size;
    bool precompute;
    bool verbose_errors;
  };

  const Tokenizer* tokenizer;
  uint32_t buffer_log_level;
  uint32_t stderr_log_level;
  bool fast_forward;
  bool backtrack;
  Limits limits;
};

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
const char* llg_get_version();
Tokenizer* llg_new_tokenizer(const TokenizerInit* init, char* error, size_t room);
void llg_free_tokenizer(Tokenizer* tokenizer);
void llg_constraint_init_set_defaults(MatcherInit* init, const Tokenizer* tokenizer);
Matcher* llg_new_matcher(const MatcherInit* init, const char* kind, const char* grammar);
void llg_free_matcher(Matcher* matcher);
const char* llg_matcher_get_error(Matcher* matcher);
int32_t llg_matcher_compute_mask_into(Matcher* matcher, uint32_t* mask, size_t bytes);
int32_t llg_matcher_consume_token(Matcher* matcher, uint32_t token);
int32_t llg_matcher_rollback(Matcher* matcher, size_t tokens);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace canvass::llg
