// The rows of a CSV or JSON Lines file, each as a request.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "canvass/v1/canvass.pb.h"
#include "cli/batch/text_file.h"
#include "common/json.h"

namespace canvass {

struct InputOptions {
  std::string path;
  std::string questions_path;              // If empty, each line brings its own.
  std::string layout;                      // Empty for the default.
  std::vector<std::string> state_columns;  // If empty, all but the id.
  std::string id_column;                   // If empty, "id" where there is one.
  std::string encoding;
  std::optional<char> delimiter;
  // Question ids. The columns of these names hold labels, and are no part of the state.
  std::vector<std::string> label_columns;
};

struct InputRow {
  int64_t line = 0;
  Json id;  // Null if it has none.
  // The state. A line in the System One format may bring its own questions and options too.
  absl::StatusOr<v1::AnswerRequest> request;
  Json labels;  // By question id, as they were written.
};

// Reads in constant memory.
class RowReader {
 public:
  // Tells the format by the contents. Errors name the file.
  static absl::StatusOr<std::unique_ptr<RowReader>> Open(const InputOptions& options);
  virtual ~RowReader() = default;

  // Skips blank rows. Nothing at the end, when file().status() says whether all could be read.
  virtual std::optional<InputRow> Next() = 0;
  virtual bool is_csv() const = 0;
  // What to call the ids; empty if no row can have one.
  virtual std::string id_name() const = 0;

  const TextFile& file() const { return *file_; }

 protected:
  explicit RowReader(std::unique_ptr<TextFile> file) : file_(std::move(file)) {}
  TextFile& source() { return *file_; }

 private:
  std::unique_ptr<TextFile> file_;
};

}  // namespace canvass
