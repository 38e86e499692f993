// The files of one model, from a folder or the Hugging Face hub.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hub/hub_options.h"

namespace canvass {

// Finds a model's files, downloading each into the standard cache when it is first asked for.
// All files come from one commit. Several processes may share a cache.
class ModelFiles {
 public:
  // `model` is a folder, or a hub id with an optional "@revision". If the hub cannot be asked, a
  // revision that is already in the cache is used.
  static absl::StatusOr<ModelFiles> Open(const std::string& model, HubOptions options);

  // "ID@commit", or the folder's name.
  const std::string& name() const { return name_; }

  bool is_folder() const { return id_.empty(); }

  // The commit. For a folder it is a digest, for which all the weights are read.
  absl::StatusOr<std::string> Revision() const;

  // The local path of `file`. NOT_FOUND if the model has no such file. See also IsUncached().
  absl::StatusOr<std::string> Path(const std::string& file) const;

  // The paths of the safetensors file, or of all its shards.
  absl::StatusOr<std::vector<std::string>> WeightPaths() const;

  // The contents of tokenizer.json, or its equivalent if a Qwen tokenizer has only the older files.
  absl::StatusOr<std::string> TokenizerJson() const;

  // The Jinja chat template; empty if the model has none. One that is blank is an error.
  absl::StatusOr<std::string> ChatTemplate() const;

 private:
  ModelFiles() = default;
  absl::StatusOr<std::string> ResolveCommit(const std::string& revision);
  absl::Status Fetch(const std::string& file) const;
  bool IsKnownAbsent(const std::string& file) const;
  std::string AbsenceMarker(const std::string& file) const;
  std::string Url(const std::string& revision, const std::string& file) const;
  std::string CacheName() const;
  std::string CacheDir() const { return options_.cache_dir + "/" + CacheName(); }

  HubOptions options_;
  std::string name_;
  std::string folder_;
  std::string id_;  // Empty for a local folder.
  std::string commit_;
};

// Whether the error is that a file is not in the cache, and the hub cannot be asked about it.
bool IsUncached(const absl::Status& status);

}  // namespace canvass
