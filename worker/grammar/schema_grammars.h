// Grammars for JSON schemas. Each runs in a process of its own; see main.cc.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <semaphore>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "common/file.h"
#include "worker/generate/grammar.h"

namespace canvass {

// Thread-safe. It must outlive its grammars.
class SchemaGrammars {
 public:
  // `tokenizer_json` must outlive this. Nothing starts until a schema comes.
  SchemaGrammars(std::string_view tokenizer_json, int vocab_size, std::vector<Token> end_tokens)
      : tokenizer_json_(tokenizer_json),
        vocab_size_(vocab_size),
        end_tokens_(std::move(end_tokens)) {}
  ~SchemaGrammars();

  // Blocks while the schema is compiled, or until `cancelled` is true. The reply must not exceed
  // `max_new_tokens`. INVALID_ARGUMENT says what is wrong with the schema, and where.
  absl::StatusOr<std::unique_ptr<Grammar>> Start(const std::string& schema, int max_new_tokens,
                                                 const std::function<bool()>& cancelled);

 private:
  // A socket to a new process for one generation.
  absl::StatusOr<Descriptor> Fork() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status StartServer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StopServer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string_view tokenizer_json_;
  const int vocab_size_;
  const std::vector<Token> end_tokens_;
  // Compiling one at a time bounds the memory and the cores that extreme schemas can take.
  std::binary_semaphore compiling_{1};

  absl::Mutex mutex_;
  Descriptor control_ ABSL_GUARDED_BY(mutex_);
  pid_t server_ ABSL_GUARDED_BY(mutex_) = -1;
};

}  // namespace canvass
