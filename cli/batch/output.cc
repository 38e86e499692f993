#include "cli/batch/output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "common/json.h"
#include "common/log.h"
#include "common/status.h"

namespace canvass {

absl::StatusOr<BatchOutput> BatchOutput::Open(const std::string& path, Sources sources,
                                              const Sources& in_version_1,
                                              std::string_view header) {
  namespace fs = std::filesystem;
  BatchOutput output;
  output.path_ = path.empty() ? "standard output" : path;
  output.sources_ = std::move(sources);
  std::error_code error;
  if (path.empty() || path == "/dev/stdout" ||
      (fs::exists(path, error) && !fs::is_regular_file(path, error))) {
    CANVASS_ASSIGN_OR_RETURN(output.file_, path.empty() ? Descriptor(dup(STDOUT_FILENO))
                                                        : OpenFile(path, O_WRONLY | O_APPEND));
    CANVASS_RETURN_IF_ERROR(output.Write(header));
    return output;
  }

  output.note_path_ = path + ".resume";
  CANVASS_RETURN_IF_ERROR(output.Lock());
  if (const absl::StatusOr<std::string> note = ReadFile(output.note_path_);
      note.ok() && fs::file_size(path, error) > 0) {
    const absl::Status resumed = output.Resume(*note, in_version_1);
    if (resumed.ok()) return output;
    std::string aside = path + ".old";
    for (int number = 2; fs::exists(aside, error); ++number)
      aside = absl::StrCat(path, ".old", number);
    if (rename(path.c_str(), aside.c_str()) != 0)
      return absl::ErrnoToStatus(errno, "cannot move " + path);
    Log("starting again, since ", resumed.message(), "; the unfinished output is now ", aside);
    CANVASS_RETURN_IF_ERROR(output.Lock());
  }
  if (ftruncate(output.file_.get(), 0) != 0)
    return absl::ErrnoToStatus(errno, "cannot write " + path);
  CANVASS_RETURN_IF_ERROR(output.Write(header));
  CANVASS_RETURN_IF_ERROR(output.Save());
  return output;
}

absl::Status BatchOutput::Lock() {
  CANVASS_RETURN_IF_ERROR(MakeParents(path_));
  CANVASS_ASSIGN_OR_RETURN(file_, OpenFile(path_, O_RDWR | O_CREAT | O_APPEND));
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return absl::UnavailableError("another batch is writing " + path_);
  return absl::OkStatus();
}

// The error says why not.
absl::Status BatchOutput::Resume(const std::string& note, const Sources& in_version_1) {
  const Json json = ParseJson(note).value_or(Json());
  const auto is_count = [&](const char* key) {
    return Member(json, key).is_number_unsigned() && Member(json, key) < INT64_MAX;
  };
  const Json& version = Member(json, "format_version");
  if ((version != 1 && version != kFormatVersion) ||
      !std::ranges::all_of(std::array{"rows", "failed_rows", "bytes"}, is_count)) {
    return Invalid(note_path_, " is damaged or of a later release");
  }
  for (const auto& [name, value] : version == 1 ? in_version_1 : sources_) {
    if (Member(Member(json, "sources"), name) != value) return Invalid("the ", name, " changed");
  }
  const auto bytes = Member(json, "bytes").get<int64_t>();
  absl::crc32c_t checksum{0};
  std::array<char, 65536> block{};
  int64_t at = 0;
  for (ssize_t size = 1; size > 0; at += size) {
    size = std::max<ssize_t>(
        0, pread(file_.get(), block.data(), std::min<int64_t>(block.size(), bytes - at), at));
    checksum = absl::ExtendCrc32c(checksum, {block.data(), static_cast<size_t>(size)});
  }
  if (at != bytes || Member(json, "crc32c") != static_cast<uint32_t>(checksum))
    return Invalid(path_, " was edited");
  if (ftruncate(file_.get(), bytes) != 0)
    return absl::ErrnoToStatus(errno, path_ + " cannot be cut");
  bytes_ = bytes;
  checksum_ = checksum;
  rows_ = Member(json, "rows").get<int64_t>();
  failed_rows_ = Member(json, "failed_rows").get<int64_t>();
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
  if (resumable()) unlink(note_path_.c_str());
  return absl::OkStatus();
}

}  // namespace canvass
