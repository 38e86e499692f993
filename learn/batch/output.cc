#include "learn/batch/output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "common/base/log.h"
#include "common/base/status.h"

namespace canvass {

absl::StatusOr<BatchOutput> BatchOutput::Open(const std::string& path, Sources sources,
                                              Upgrade upgrade, std::string_view header) {
  namespace fs = std::filesystem;
  BatchOutput output;
  output.sources_ = std::move(sources);
  if (path.empty() || IsStream(path)) {
    output.path_ = path.empty() ? "standard output" : path;
    CANVASS_ASSIGN_OR_RETURN(output.file_, path.empty() ? Descriptor(dup(STDOUT_FILENO))
                                                        : OpenFile(path, O_WRONLY | O_APPEND));
    CANVASS_RETURN_IF_ERROR(output.Write(header));
    return output;
  }

  output.destination_ = FollowLinks(path);
  output.path_ = PartialPath(path);
  output.note_path_ = path + ".resume";
  std::error_code error;
  const Json note = ParseJson(ReadFile(output.note_path_).value_or("")).value_or(Json());
  // Before version 3, the unfinished rows were in the output itself.
  const Json& version = Member(note, "format_version");
  if ((version == 1 || version == 2) && !fs::exists(output.path_, error))
    fs::rename(output.destination_, output.path_, error);

  CANVASS_RETURN_IF_ERROR(output.Lock());
  if (fs::file_size(output.path_, error) > 0) {
    const absl::Status resumed = output.Resume(note, upgrade);
    if (resumed.ok()) return output;
    std::string aside = output.destination_ + ".old";
    for (int number = 2; fs::exists(aside, error); ++number)
      aside = absl::StrCat(output.destination_, ".old", number);
    if (rename(output.path_.c_str(), aside.c_str()) != 0)
      return absl::ErrnoToStatus(errno, "cannot move " + output.path_);
    Log("starting again, since ", resumed.message(), "; the unfinished output is now ", aside);
    CANVASS_RETURN_IF_ERROR(output.Lock());
  }
  CopyPermissions(output.destination_, output.file_.get());
  CANVASS_RETURN_IF_ERROR(output.Write(header));
  CANVASS_RETURN_IF_ERROR(output.Save());
  return output;
}

absl::Status BatchOutput::Lock() {
  CANVASS_RETURN_IF_ERROR(MakeParents(path_));
  CANVASS_ASSIGN_OR_RETURN(file_, OpenFile(path_, O_RDWR | O_CREAT | O_APPEND));
  const bool taken = flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  // Another batch may have finished with this very file since it was opened.
  struct stat opened{}, named{};
  fstat(file_.get(), &opened);
  if (taken || stat(path_.c_str(), &named) != 0 || named.st_ino != opened.st_ino)
    return absl::UnavailableError("another batch is writing " + destination_);
  return absl::OkStatus();
}

// The error says why not.
absl::Status BatchOutput::Resume(const Json& note, Upgrade upgrade) {
  const auto is_count = [&](const char* key) {
    return Member(note, key).is_number_unsigned() && Member(note, key) < INT64_MAX;
  };
  if (note.is_null()) return Invalid("nothing says how ", path_, " was made");
  if (!std::ranges::all_of(std::array{"format_version", "rows", "failed_rows", "bytes"},
                           is_count) ||
      Member(note, "format_version") > kFormatVersion) {
    return Invalid(note_path_, " is damaged or of a later release");
  }
  Sources stored;
  for (const auto& source : Member(note, "sources").items()) {
    if (source.value().is_string()) stored[source.key()] = source.value();
  }
  upgrade(Member(note, "format_version"), stored);
  for (const auto& [name, value] : sources_) {
    if (stored[name] != value) return Invalid("the ", name, " changed");
  }
  const auto bytes = Member(note, "bytes").get<int64_t>();
  absl::crc32c_t checksum{0};
  int64_t at = 0;
  ReadBlocks(file_.get(), [&](std::string_view block) {
    block = block.substr(0, bytes - at);
    checksum = absl::ExtendCrc32c(checksum, block);
    at += std::ssize(block);
  });
  if (at != bytes || Member(note, "crc32c") != static_cast<uint32_t>(checksum))
    return Invalid(path_, " was edited");
  if (ftruncate(file_.get(), bytes) != 0)
    return absl::ErrnoToStatus(errno, path_ + " cannot be cut");
  bytes_ = bytes;
  checksum_ = checksum;
  rows_ = Member(note, "rows").get<int64_t>();
  failed_rows_ = Member(note, "failed_rows").get<int64_t>();
  Log("resuming after ", rows_, " rows");
  return absl::OkStatus();
}

absl::Status BatchOutput::Write(std::string_view text) {
  if (!WriteAll(file_.get(), text)) return absl::ErrnoToStatus(errno, "cannot write " + path_);
  bytes_ += std::ssize(text);
  checksum_ = absl::ExtendCrc32c(checksum_, text);
  return absl::OkStatus();
}

absl::Status BatchOutput::Add(std::string_view text, bool failed) {
  CANVASS_RETURN_IF_ERROR(Write(text));
  ++rows_;
  failed_rows_ += failed ? 1 : 0;
  return Clock::now() < next_save_ ? absl::OkStatus() : Save();
}

absl::Status BatchOutput::Save() {
  if (!resumable()) return absl::OkStatus();
  next_save_ = Clock::now() + std::chrono::seconds(1);
  if (fdatasync(file_.get()) != 0) return absl::ErrnoToStatus(errno, "cannot write " + path_);
  const Json note = {{"format_version", kFormatVersion},
                     {"sources", sources_},
                     {"rows", rows_},
                     {"failed_rows", failed_rows_},
                     {"bytes", bytes_},
                     {"crc32c", static_cast<uint32_t>(checksum_)}};
  return WriteFile(
      note_path_, note.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n");
}

absl::Status BatchOutput::Finish() {
  CANVASS_RETURN_IF_ERROR(Save());
  if (!resumable()) return absl::OkStatus();
  if (!MayReplace(destination_, failed_rows_ == 0)) {
    Log(destination_, " is kept as it was, and this run's result is in ", path_);
  } else if (rename(path_.c_str(), destination_.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot move ", path_, " to ", destination_));
  }
  unlink(note_path_.c_str());
  return absl::OkStatus();
}

}  // namespace canvass
