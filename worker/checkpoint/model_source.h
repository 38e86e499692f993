// A model's files, and what they say about how it was trained to be asked.
#pragma once

#include <string>
#include <vector>

#include "common/hub/model_files.h"

namespace canvass {

class ModelSource {
 public:
  // `model` is as for ModelFiles::Open(). It fetches only small files. INVALID_ARGUMENT names a
  // decision checkpoint that Canvass does not read.
  static absl::StatusOr<ModelSource> Open(const std::string& model);

  const std::string& name() const { return own_.name(); }
  // Those with the configuration and the tokenizer. For an adapter they are its base model's.
  const ModelFiles& files() const { return base_; }
  // As in ModelFiles, with the checkpoint's head and adapter.
  absl::StatusOr<std::vector<std::string>> WeightPaths() const;
  absl::StatusOr<std::string> Revision() const;

  // Both are empty for a stock model. The second is a JSON object, whose "format" names a file in
  // scheduler/prompt/decision/ and whose other fields replace that file's.
  const std::string& family() const { return family_; }
  const std::string& decision_format() const { return decision_format_; }

 private:
  explicit ModelSource(const ModelFiles& files) : own_(files), base_(files) {}
  absl::Status Recognise();
  absl::Status ReadKev(const std::string& head_path);

  ModelFiles own_;
  ModelFiles base_;
  std::vector<std::string> extra_weights_;
  std::string family_;
  std::string decision_format_;
};

}  // namespace canvass
