#include "common/hub/hub_client.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "common/base/digest.h"
#include "common/base/file.h"
#include "common/base/progress_bar.h"
#include "common/base/status.h"
#include "common/net/http_request.h"

namespace canvass {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxFruitlessTries = 4;
constexpr const char* kAbsentFromCommit = "absent-from-commit";
constexpr int64_t kSmallestShownBytes = 1 << 20;

const char* AccessHint(const HubOptions& options, long code) {
  if (options.token.empty())
    return "; check the name, and set HF_TOKEN if the model is gated or private";
  if (code == 401) return "; check the name, and that the token is still valid";
  return "; the token's account has no access. Accept a gated model's terms on its page";
}

// OUT_OF_RANGE means that the server will not resume from the given offset.
absl::Status Perform(const HubOptions& options, const std::string& url, HttpRequest& request,
                     HttpRequest::Sink sink) {
  request.Set(CURLOPT_FAILONERROR, 1L);
  absl::Status status = request.Perform(sink);
  const long code = request.Code();
  if (status.ok() || code < 400) return status;
  const std::string answer = absl::StrCat(url, " answered HTTP ", code);
  if (code == 416) return absl::OutOfRangeError(answer);
  if (code == 404) {
    const bool certain = request.Header("x-error-code") == "EntryNotFound" &&
                         !request.Header("x-repo-commit").empty();
    return WithDetail(absl::NotFoundError(answer), kAbsentFromCommit, certain ? "yes" : "");
  }
  if (code == 401 || code == 403)
    return absl::PermissionDeniedError(answer + AccessHint(options, code));
  if (code != 408 && code != 429 && code < 500) return absl::FailedPreconditionError(answer);
  return WithDetail(absl::UnavailableError(answer), kRetryAfterMs,
                    absl::StrCat(1 + 1000 * request.RetryAfterSeconds()));
}

// Waits twice as long after each failure in a row, or as long as the server has asked.
void BackOff(const absl::Status& status, int failures) {
  const int own_ms = failures == 0 ? 0 : 250 << failures;
  std::this_thread::sleep_for(std::chrono::milliseconds(std::max(own_ms, RetryAfterMs(status))));
}

bool IsHex(std::string_view text, size_t size) {
  return text.size() == size && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

absl::StatusOr<RemoteFile> Describe(const HttpRequest& reply, const std::string& url) {
  // A file kept elsewhere is described by the "linked" headers of the redirect to it.
  RemoteFile file{.commit = reply.Header("x-repo-commit"), .digest = reply.Header("x-linked-etag")};
  if (file.digest.empty()) file.digest = reply.Header("etag");
  if (file.digest.starts_with("W/")) file.digest.erase(0, 2);
  std::erase(file.digest, '"');
  if (!IsHex(file.commit, 40) || !(IsHex(file.digest, 40) || IsHex(file.digest, 64))) {
    return absl::UnavailableError(url + " gave no commit and checksum; is it a Hugging Face hub?");
  }
  const char* size_header = reply.Code() == 200 ? "content-length" : "x-linked-size";
  if (!absl::SimpleAtoi(reply.Header(size_header), &file.size)) file.size = -1;
  return file;
}

absl::Status FetchRest(const HubOptions& options, const std::string& url, int64_t from,
                       HttpRequest::Sink sink) {
  HttpRequest request(url, options.token, options.ca_bundle);
  request.Set(CURLOPT_FOLLOWLOCATION, 1L);
  request.Set(CURLOPT_MAXREDIRS, long{kMaxRedirects});
  request.Set(CURLOPT_CONNECTTIMEOUT, long{options.stall_timeout_seconds});
  request.Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  request.Set(CURLOPT_LOW_SPEED_TIME, long{options.stall_timeout_seconds});
  request.Set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{from});
  return Perform(options, url, request, sink);
}

absl::Status Verify(int fd, int64_t size, const std::string& expected) {
  const bool git_blob = expected.size() == 40;
  Digest digest(git_blob ? Digest::Kind::kSha1 : Digest::Kind::kSha256);
  if (git_blob) digest.Add(absl::StrCat("blob ", size) + '\0');
  ReadBlocks(fd, [&](std::string_view block) { digest.Add(block); });
  const std::string actual = digest.Finish();
  if (actual == expected) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the download is corrupt: its checksum is ", actual, ", not ", expected));
}

absl::StatusOr<RemoteFile> LookUpOnce(const HubOptions& options, const std::string& url) {
  std::string next = url;
  for (int hop = 0; hop < kMaxRedirects; ++hop) {
    HttpRequest request(next, options.token, options.ca_bundle);
    request.Set(CURLOPT_NOBODY, 1L);
    request.Set(CURLOPT_TIMEOUT, long{options.lookup_timeout_seconds});
    CANVASS_RETURN_IF_ERROR(
        Perform(options, next, request, [](std::string_view /*none*/) { return true; }));
    next = request.RedirectUrl();
    // A renamed model redirects within the hub, before any file is described.
    const bool renamed =
        next.starts_with(options.endpoint + "/") && request.Header("x-linked-etag").empty();
    if (!renamed) return Describe(request, url);
  }
  return absl::UnavailableError(url + " redirects without end");
}

}  // namespace

absl::StatusOr<RemoteFile> LookUp(const HubOptions& options, const std::string& url) {
  for (int failures = 1;; ++failures) {
    absl::StatusOr<RemoteFile> file = LookUpOnce(options, url);
    if (RetryAfterMs(file.status()) == 0 || failures == kMaxFruitlessTries) return file;
    BackOff(file.status(), failures);
  }
}

bool IsAbsentFromCommit(const absl::Status& status) {
  return !Detail(status, kAbsentFromCommit).empty();
}

absl::Status Download(const HubOptions& options, const std::string& url, const RemoteFile& file,
                      const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const Descriptor out, OpenFile(path, O_RDWR | O_CREAT | O_APPEND));
  ProgressBar progress(url.substr(url.rfind('/') + 1),
                       options.progress && file.size >= kSmallestShownBytes ? file.size : 0,
                       absl::StrFormat("%.1f MB", static_cast<double>(file.size) / 1e6));
  int64_t size = lseek(out.get(), 0, SEEK_END);
  int error = 0;
  const auto append = [&](std::string_view bytes) {
    error = WriteAll(out.get(), bytes) ? 0 : errno;
    progress.Show(size += std::ssize(bytes));
    return error == 0;
  };
  int64_t furthest = size;
  for (int fruitless = 0; size != file.size;) {
    absl::Status status = FetchRest(options, url, size, append);
    if (absl::IsOutOfRange(status)) {
      if (ftruncate(out.get(), 0) != 0) return absl::ErrnoToStatus(errno, "cannot write " + path);
      status = FetchRest(options, url, size = 0, append);
    }
    if (error != 0) return absl::ErrnoToStatus(error, "cannot write " + path);
    if (status.ok()) break;
    fruitless = size > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, size);
    if (!absl::IsUnavailable(status) || fruitless == kMaxFruitlessTries) return status;
    BackOff(status, fruitless);
  }

  absl::Status verdict = Verify(out.get(), size, file.digest);
  if (!verdict.ok()) unlink(path.c_str());
  return verdict;
}

}  // namespace canvass
