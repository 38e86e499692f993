#include "common/hub/model_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <iostream>
#include <random>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "common/hub/folder_revision.h"
#include "common/hub/hub_client.h"
#include "common/hub/qwen_tokenizer.h"
#include "common/hub/revision.h"

namespace canvass {
namespace {

namespace fs = std::filesystem;

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// Whether `path` is safe in a URL, and stays inside whatever folder it is joined to.
bool IsPlainPath(std::string_view path) {
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    const bool plain = std::ranges::all_of(
        part, [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; });
    if (!plain || part.empty() || part.starts_with('.')) return false;
  }
  return true;
}

constexpr const char* kUncached = "uncached";

// The unfinished downloads of `blob`, by any program.
std::vector<fs::path> PartialFiles(const fs::path& blob) {
  std::vector<fs::path> found;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(blob.parent_path(), ignored)) {
    if (path.extension() == ".incomplete" && path.string().starts_with(blob.string()))
      found.push_back(path);
  }
  return found;
}

// Some network file systems ignore locks, so no two processes write to one file. A download starts
// from a copy of the longest that was left, whose owner may still be at work.
absl::Status DownloadBlob(const HubOptions& options, const std::string& url,
                          const RemoteFile& remote, const std::string& blob) {
  constexpr auto kAbandonedAfter = std::chrono::minutes(10);
  const std::string own = absl::StrCat(blob, ".", std::random_device()(), ".incomplete");
  std::error_code error;
  const std::vector<fs::path> others = PartialFiles(blob);
  const auto size = [&](const fs::path& path) {
    return static_cast<int64_t>(fs::file_size(path, error));
  };
  if (!others.empty()) fs::copy_file(std::ranges::max(others, {}, size), own, error);
  for (const fs::path& other : others) {
    if (fs::last_write_time(other, error) < fs::file_time_type::clock::now() - kAbandonedAfter)
      fs::remove(other, error);
  }
  absl::Status status = Download(options, url, remote, own);
  if (status.ok()) {
    fs::rename(own, blob, error);
    if (!Exists(blob)) return absl::ErrnoToStatus(error.value(), "cannot store " + blob);
  }
  // The damage may lie in what was copied.
  if (status.ok() || absl::IsDataLoss(status)) {
    for (const fs::path& other : PartialFiles(blob)) fs::remove(other, error);
  }
  return status;
}

// The default one, where a file has several by name. Null for none.
Json DefaultTemplate(const Json& file) {
  const Json& templates = Member(file, "chat_template");
  if (!templates.is_array()) return templates;
  for (const Json& named : templates) {
    if (Member(named, "name") == "default") return Member(named, "template");
  }
  return templates;
}

}  // namespace

bool IsUncached(const absl::Status& status) { return !Detail(status, kUncached).empty(); }

absl::StatusOr<ModelFiles> ModelFiles::Open(const std::string& model, HubOptions options) {
  ModelFiles files;
  files.options_ = std::move(options);
  if (std::error_code error; fs::is_directory(model, error)) {
    files.folder_ = model;
    files.name_ = fs::canonical(model, error).filename();
    return files;
  }
  if (Exists(model)) return Invalid(model, " is a file; name the folder that holds config.json");

  const size_t at = model.find('@');
  const std::string revision = at == std::string::npos ? "main" : model.substr(at + 1);
  files.id_ = model.substr(0, at);
  if (!IsPlainPath(files.id_) || std::ranges::count(files.id_, '/') > 1 || !IsPlainPath(revision)) {
    return absl::NotFoundError(
        absl::StrCat("\"", model, "\" is neither a folder nor a Hugging Face id like owner/name"));
  }
  CANVASS_ASSIGN_OR_RETURN(files.commit_, files.ResolveCommit(revision));
  files.folder_ = files.CacheDir() + "/snapshots/" + files.commit_;
  files.name_ = files.id_ + "@" + files.commit_;
  return files;
}

std::string ModelFiles::CacheName() const {
  return "models--" + absl::StrReplaceAll(id_, {{"/", "--"}});
}

std::string ModelFiles::Url(const std::string& revision, const std::string& file) const {
  return absl::StrCat(options_.endpoint, "/", id_, "/resolve/",
                      absl::StrReplaceAll(revision, {{"/", "%2F"}}), "/", file);
}

absl::StatusOr<std::string> ModelFiles::ResolveCommit(const std::string& revision) {
  if (IsCommit(revision)) return revision;
  const std::string ref = CacheDir() + "/refs/" + revision;
  std::string cached(absl::StripAsciiWhitespace(ReadFile(ref).value_or("")));
  if (options_.offline) {
    if (IsCommit(cached)) return cached;
    return absl::UnavailableError(
        absl::StrCat(id_, " is not in ", options_.cache_dir, ", and HF_HUB_OFFLINE is set"));
  }
  absl::StatusOr<RemoteFile> remote = LookUp(options_, Url(revision, "config.json"));
  if (IsAbsentFromCommit(remote.status())) {  // A Kev checkpoint may be only an adapter and a head.
    if (auto head = LookUp(options_, Url(revision, "head.pt")); head.ok()) remote = std::move(head);
  }
  if (remote.ok()) {
    if (remote->commit == cached || WriteFile(ref, remote->commit).ok() || !IsCommit(cached)) {
      return remote->commit;
    }
    return cached;  // A read-only cache cannot take the newer commit.
  }
  if (!IsCommit(cached) && absl::IsNotFound(remote.status())) {
    return absl::NotFoundError(absl::StrCat(
        "cannot download ", id_, ": ", remote.status().message(),
        "; check the name. A repository of GGUF files has no config.json, and cannot be run: name "
        "the model that they were made from"));
  }
  if (!IsCommit(cached)) return Within("cannot download " + id_, remote.status());
  std::cerr << "using the cached copy of " << id_ << ": " << remote.status().message() << '\n';
  options_.offline = true;
  return cached;
}

absl::Status ModelFiles::Fetch(const std::string& file) const {
  const std::string url = Url(commit_, file);
  CANVASS_ASSIGN_OR_RETURN(const RemoteFile remote, LookUp(options_, url));

  const std::string lock_path =
      absl::StrCat(options_.cache_dir, "/.locks/", CacheName(), "/", remote.digest, ".lock");
  const std::string blob = CacheDir() + "/blobs/" + remote.digest;
  const std::string link = folder_ + "/" + file;
  for (const std::string& path : {lock_path, blob, link}) {
    CANVASS_RETURN_IF_ERROR(MakeParents(path));
  }
  CANVASS_ASSIGN_OR_RETURN(const Descriptor lock, OpenFile(lock_path, O_RDWR | O_CREAT));
  if (flock(lock.get(), LOCK_EX) != 0)
    return absl::ErrnoToStatus(errno, "cannot lock " + lock_path);

  if (!Exists(blob)) CANVASS_RETURN_IF_ERROR(DownloadBlob(options_, url, remote, blob));
  std::error_code error;
  if (!Exists(link)) {
    fs::remove(link, error);  // It may be a dangling link.
    fs::create_symlink(fs::path(blob).lexically_relative(fs::path(link).parent_path()), link,
                       error);
  }
  return Exists(link) ? absl::OkStatus()
                      : absl::ErrnoToStatus(error.value(), "cannot store " + link);
}

std::string ModelFiles::AbsenceMarker(const std::string& file) const {
  return absl::StrCat(CacheDir(), "/.no_exist/", commit_, "/", file);
}

// `huggingface_hub` keeps a list of the commit's files when it downloads a snapshot.
bool ModelFiles::IsKnownAbsent(const std::string& file) const {
  if (id_.empty() || Exists(AbsenceMarker(file))) return true;
  const Json tree =
      ReadJsonObject(absl::StrCat(CacheDir(), "/trees/", commit_, ".json")).value_or(Json());
  return Member(tree, "format_version") == 1 && Member(tree, "files").is_object() &&
         Member(Member(tree, "files"), file).is_null();
}

absl::StatusOr<std::string> ModelFiles::Path(const std::string& file) const {
  if (!IsPlainPath(file)) return Invalid(name_, " names a file outside its folder: ", file);
  std::string path = folder_ + "/" + file;
  if (Exists(path)) return path;

  absl::Status absent = absl::NotFoundError((id_.empty() ? folder_ : name_) + " has no " + file);
  if (IsKnownAbsent(file)) return absent;
  if (options_.offline) {
    return WithDetail(absl::UnavailableError(absl::StrCat(
                          file, " of ", name_, " is not in the cache, and the hub is offline")),
                      kUncached, "yes");
  }
  const absl::Status fetched = Fetch(file);
  if (fetched.ok()) return path;
  if (!absl::IsNotFound(fetched)) return Within("cannot download " + file + " of " + id_, fetched);
  if (IsAbsentFromCommit(fetched)) WriteFile(AbsenceMarker(file), "").IgnoreError();
  return absent;
}

absl::StatusOr<std::vector<std::string>> ModelFiles::WeightPaths() const {
  const std::string index_name = "model.safetensors.index.json";
  const absl::StatusOr<std::string> single = Path("model.safetensors");
  if (single.ok()) return std::vector{*single};
  if (!absl::IsNotFound(single.status()) && !Exists(folder_ + "/" + index_name)) {
    return single.status();
  }
  const absl::StatusOr<std::string> index_path = Path(index_name);
  if (absl::IsNotFound(index_path.status())) {
    return absl::NotFoundError(
        absl::StrCat(single.status().message(), " or ", index_name,
                     "; weights in other formats, such as GGUF, cannot be run"));
  }
  CANVASS_RETURN_IF_ERROR(index_path.status());
  CANVASS_ASSIGN_OR_RETURN(const Json index, ReadJsonObject(*index_path));
  std::set<std::string> shards;
  for (const Json& shard : Member(index, "weight_map")) {
    if (shard.is_string()) shards.insert(shard.get<std::string>());
  }
  if (shards.empty()) return Invalid(*index_path, " has no weight_map");
  std::vector<std::string> paths;
  for (const std::string& shard : shards) {
    CANVASS_ASSIGN_OR_RETURN(paths.emplace_back(), Path(shard));
  }
  return paths;
}

absl::StatusOr<std::string> ModelFiles::Revision() const {
  if (!id_.empty()) return commit_;
  CANVASS_ASSIGN_OR_RETURN(const std::string config, ReadFile(folder_ + "/config.json"));
  CANVASS_ASSIGN_OR_RETURN(const std::string tokenizer, TokenizerJson());
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> paths, WeightPaths());
  return FolderRevision(config + tokenizer + ChatTemplate().value_or(""), paths);
}

absl::StatusOr<std::string> ModelFiles::TokenizerJson() const {
  const auto read = [&](const char* file) -> absl::StatusOr<std::string> {
    CANVASS_ASSIGN_OR_RETURN(const std::string path, Path(file));
    return ReadFile(path);
  };
  absl::StatusOr<std::string> whole = read("tokenizer.json");
  if (!absl::IsNotFound(whole.status()) && !IsUncached(whole.status())) return whole;
  const Json config = ParseJson(read("tokenizer_config.json").value_or("")).value_or(Json());
  if (Member(config, "tokenizer_class") != "Qwen2Tokenizer") return whole;
  CANVASS_ASSIGN_OR_RETURN(const std::string vocabulary, read("vocab.json"));
  CANVASS_ASSIGN_OR_RETURN(const std::string merges, read("merges.txt"));
  return JoinQwenTokenizer(config, vocabulary, merges);
}

absl::StatusOr<std::string> ModelFiles::ChatTemplate() const {
  absl::Status uncached;
  for (const std::string name :
       {"chat_template.jinja", "tokenizer_config.json", "chat_template.json"}) {
    const absl::StatusOr<std::string> path = Path(name);
    if (IsUncached(path.status())) uncached.Update(path.status());
    if (IsUncached(path.status()) || absl::IsNotFound(path.status())) continue;
    CANVASS_RETURN_IF_ERROR(path.status());
    Json source;
    if (name.ends_with(".jinja")) {
      CANVASS_ASSIGN_OR_RETURN(source, ReadFile(*path));
    } else {
      CANVASS_ASSIGN_OR_RETURN(const Json file, ReadJsonObject(*path));
      source = DefaultTemplate(file);
    }
    if (source.is_null()) continue;
    if (source.is_string() && !absl::StripAsciiWhitespace(source.get<std::string>()).empty())
      return source.get<std::string>();
    return Invalid(
        *path, ": the chat template is empty, or none is named \"default\" (see --chat-template)");
  }
  // A template that could not be fetched must not turn a chat model into a base model.
  if (uncached.ok()) return "";
  return absl::UnavailableError(
      absl::StrCat(uncached.message(),
                   ", so this may be a chat model whose template is missing. Run `canvass "
                   "fetch` online, or give `--chat-template none` for a base model"));
}

}  // namespace canvass
