#include "common/hub/model_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <iostream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/digest.h"
#include "common/file.h"
#include "common/hub/hub_client.h"
#include "common/hub/qwen_tokenizer.h"
#include "common/json.h"
#include "common/status.h"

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

bool IsCommit(std::string_view revision) {
  return revision.size() == 40 && std::ranges::all_of(revision, absl::ascii_isxdigit);
}

}  // namespace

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
  const absl::StatusOr<RemoteFile> remote = LookUp(options_, Url(revision, "config.json"));
  if (remote.ok()) {
    if (remote->commit == cached || WriteFile(ref, remote->commit).ok() || !IsCommit(cached)) {
      return remote->commit;
    }
    return cached;  // A read-only cache cannot take the newer commit.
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

  std::error_code error;
  if (!Exists(blob)) {
    CANVASS_RETURN_IF_ERROR(Download(options_, url, remote, blob + ".incomplete"));
    fs::rename(blob + ".incomplete", blob, error);
  }
  if (!error && !Exists(link)) {
    fs::remove(link, error);  // It may be a dangling link.
    fs::create_symlink(fs::path(blob).lexically_relative(fs::path(link).parent_path()), link,
                       error);
  }
  return absl::ErrnoToStatus(error.value(), "cannot store " + link);
}

absl::StatusOr<std::string> ModelFiles::Path(const std::string& file) const {
  if (!IsPlainPath(file)) return Invalid(name_, " names a file outside its folder: ", file);
  std::string path = folder_ + "/" + file;
  if (Exists(path)) return path;

  const std::string absence_marker = absl::StrCat(CacheDir(), "/.no_exist/", commit_, "/", file);
  absl::Status absent = absl::NotFoundError((id_.empty() ? folder_ : name_) + " has no " + file);
  if (id_.empty() || Exists(absence_marker)) return absent;
  if (options_.offline) {
    return absl::UnavailableError(
        absl::StrCat(file, " of ", name_, " is not in the cache, and the hub is offline"));
  }
  const absl::Status fetched = Fetch(file);
  if (fetched.ok()) return path;
  if (!absl::IsNotFound(fetched)) return Within("cannot download " + file + " of " + id_, fetched);
  if (Exists(folder_)) WriteFile(absence_marker, "").IgnoreError();  // It only saves a request.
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
    return absl::NotFoundError(absl::StrCat(single.status().message(), " or ", index_name));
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
  Digest digest(Digest::Kind::kSha256);
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, Path("config.json"));
  CANVASS_ASSIGN_OR_RETURN(const std::string config, ReadFile(config_path));
  CANVASS_ASSIGN_OR_RETURN(const std::string tokenizer, TokenizerJson());
  digest.Add(config);
  digest.Add(tokenizer);
  digest.Add(ChatTemplate().value_or(""));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> paths, WeightPaths());
  for (const std::string& path : paths) {
    // Hashing every byte would add seconds to each start. Any matrix of real size spans a sample.
    CANVASS_ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_RDONLY));
    const off_t size = lseek(file.get(), 0, SEEK_END);
    std::array<char, 4096> sample{};
    const off_t stride = std::clamp<off_t>(size / 4096, sample.size(), 1 << 20);
    for (off_t at = 0; at < size; at += stride) {
      const ssize_t count = pread(file.get(), sample.data(), sample.size(), at);
      if (count < 0) return absl::ErrnoToStatus(errno, "cannot read " + path);
      digest.Add({sample.data(), static_cast<size_t>(count)});
    }
  }
  return digest.Finish().substr(0, 12);
}

absl::StatusOr<std::string> ModelFiles::TokenizerJson() const {
  const auto read = [&](const char* file) -> absl::StatusOr<std::string> {
    CANVASS_ASSIGN_OR_RETURN(const std::string path, Path(file));
    return ReadFile(path);
  };
  absl::StatusOr<std::string> whole = read("tokenizer.json");
  if (!absl::IsNotFound(whole.status())) return whole;
  const Json config = ParseJson(read("tokenizer_config.json").value_or("")).value_or(Json());
  if (Member(config, "tokenizer_class") != "Qwen2Tokenizer") return whole;
  CANVASS_ASSIGN_OR_RETURN(const std::string vocabulary, read("vocab.json"));
  CANVASS_ASSIGN_OR_RETURN(const std::string merges, read("merges.txt"));
  return JoinQwenTokenizer(config, vocabulary, merges);
}

absl::StatusOr<std::string> ModelFiles::ChatTemplate() const {
  const absl::StatusOr<std::string> own_file = Path("chat_template.jinja");
  if (own_file.ok()) return ReadFile(*own_file);

  const absl::StatusOr<std::string> config_path = Path("tokenizer_config.json");
  if (config_path.ok()) {
    CANVASS_ASSIGN_OR_RETURN(const Json config, ReadJsonObject(*config_path));
    const Json& templates = Member(config, "chat_template");
    if (templates.is_string()) return templates.get<std::string>();
    for (const Json& named : templates) {
      const Json& text = Member(named, "template");
      if (Member(named, "name") == "default" && text.is_string()) return text.get<std::string>();
    }
  }
  // A template that could not be fetched must not turn a chat model into a base model.
  for (const absl::Status& status : {own_file.status(), config_path.status()}) {
    if (!status.ok() && !absl::IsNotFound(status)) return status;
  }
  return "";
}

}  // namespace canvass
