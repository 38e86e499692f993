// Grammars for JSON schemas. Each runs in a process of its own; see main.cc.
#pragma once

#include <sys/types.h>

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "common/net/frame_socket.h"
#include "worker/engine/generate/grammar.h"

namespace canvass {

// It is not thread-safe, so one schema is compiled at a time. That bounds the memory and the cores
// that extreme schemas can take. It must outlive its grammars.
class SchemaGrammars {
 public:
  // `tokenizer_json` must outlive this. Nothing starts until a schema comes.
  SchemaGrammars(std::string_view tokenizer_json, int vocab_size, std::vector<Token> end_tokens)
      : tokenizer_json_(tokenizer_json),
        vocab_size_(vocab_size),
        end_tokens_(std::move(end_tokens)) {}
  ~SchemaGrammars() { StopServer(); }

  // Blocks while the schema is compiled, or until it is `cancelled`. The reply must not exceed
  // `max_new_tokens`. INVALID_ARGUMENT says what is wrong with the schema, and where.
  absl::StatusOr<std::unique_ptr<Grammar>> Start(const std::string& schema, int max_new_tokens,
                                                 const std::stop_token& cancelled);

 private:
  absl::Status StartServer();
  void StopServer();

  const std::string_view tokenizer_json_;
  const int vocab_size_;
  const std::vector<Token> end_tokens_;
  FrameSocket control_{Descriptor()};
  pid_t server_ = -1;
};

}  // namespace canvass
