// The rows of a CSV or JSON Lines file, each as a request.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "canvass/v1/canvass.pb.h"
#include "common/base/json.h"
#include "learn/cases/csv.h"
#include "scheduler/api/unknown_fields.h"

namespace canvass {

struct InputOptions {
  std::string path;
  std::string questions_path;              // If empty, each line brings its own.
  std::string layout;                      // Empty for the default.
  std::vector<std::string> state_columns;  // If empty, all but the id and the labels.
  std::string id_column;                   // If empty, "id" where there is one.
  std::string encoding;
  std::optional<char> delimiter;
  Quoting quoting = Quoting::kAuto;
  // The columns of these names hold labels, and are no part of the state.
  std::vector<std::string> question_ids;
  std::map<std::string, std::string> label_columns;  // By question id, for those of another name.
};

struct InputRow {
  int64_t line = 0;
  Json id;  // Null if it has none.
  // The state. A line in the System One format may bring its own questions and options too.
  absl::StatusOr<v1::AnswerRequest> request;
  Json labels;  // By question id, as they were written.
  IgnoredFields ignored;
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

  // The columns that have been kept from the state so far, since they hold answers.
  const std::string& left_out() const { return left_out_; }
  const TextFile& file() const { return *file_; }

 protected:
  explicit RowReader(std::unique_ptr<TextFile> file) : file_(std::move(file)) {}
  TextFile& source() { return *file_; }
  // Tells the user the first time.
  void NoteLeftOut(const std::vector<std::string>& names, const std::vector<size_t>& places);

 private:
  std::unique_ptr<TextFile> file_;
  std::string left_out_;
};

}  // namespace canvass
