#include "common/hub/hub_client.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "common/digest.h"
#include "common/file.h"
#include "common/progress_bar.h"
#include "common/status.h"

namespace canvass {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxFruitlessTries = 4;
constexpr const char* kAbsentFromCommit = "absent-from-commit";
constexpr int64_t kSmallestShownBytes = 1 << 20;

// One HTTP request.
class Request {
 public:
  Request(const HubOptions& options, const std::string& url)
      : url_(url), has_token_(!options.token.empty()) {
    Set(CURLOPT_URL, url.c_str());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_USERAGENT, "canvass/" CANVASS_VERSION);
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_FAILONERROR, 1L);
    Set(CURLOPT_ERRORBUFFER, error_.data());
    if (!options.ca_bundle.empty()) Set(CURLOPT_CAINFO, options.ca_bundle.c_str());
    if (!options.token.empty()) {
      Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      Set(CURLOPT_XOAUTH2_BEARER, options.token.c_str());
    }
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() { curl_easy_cleanup(curl_); }

  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(curl_, option, value);
  }

  // OUT_OF_RANGE means that the server will not resume from the given offset.
  absl::Status Perform() {
    const CURLcode result = curl_easy_perform(curl_);
    if (result == CURLE_OK) return absl::OkStatus();
    const long code = Code();
    const std::string answer = absl::StrCat(url_, " answered HTTP ", code);
    if (result == CURLE_RANGE_ERROR || code == 416) return absl::OutOfRangeError(answer);
    if (code == 404) {
      const bool certain =
          Header("x-error-code") == "EntryNotFound" && !Header("x-repo-commit").empty();
      return WithDetail(absl::NotFoundError(answer), kAbsentFromCommit, certain ? "yes" : "");
    }
    if (code == 401 || code == 403) return absl::PermissionDeniedError(answer + AccessHint(code));
    if (code == 408 || code == 429 || code >= 500) {
      double seconds = 0;
      if (!absl::SimpleAtod(Header("retry-after"), &seconds) || !(seconds > 0)) seconds = 0;
      return WithDetail(absl::UnavailableError(answer), kRetryAfterMs,
                        absl::StrCat(static_cast<int>(std::clamp(seconds * 1000, 1.0, 60'000.0))));
    }
    if (code >= 400) return absl::FailedPreconditionError(answer);
    return absl::UnavailableError(
        absl::StrCat(url_, ": ", error_[0] != '\0' ? error_.data() : curl_easy_strerror(result)));
  }

  long Code() const {
    long code = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // Empty if the reply has no such header.
  std::string Header(const char* name) const {
    curl_header* header = nullptr;
    return curl_easy_header(curl_, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                    : "";
  }

  std::string RedirectUrl() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_, CURLINFO_REDIRECT_URL, &url);
    return url == nullptr ? "" : url;
  }

 private:
  const char* AccessHint(long code) const {
    if (!has_token_) return "; check the name, and set HF_TOKEN if the model is gated or private";
    if (code == 401) return "; check the name, and that the token is still valid";
    return "; the token's account has no access. Accept a gated model's terms on its page";
  }

  std::string url_;
  bool has_token_;
  CURL* curl_ = curl_easy_init();
  std::array<char, CURL_ERROR_SIZE> error_{};
};

// Waits twice as long after each failure in a row, or as long as the server has asked.
void BackOff(const absl::Status& status, int failures) {
  const int own_ms = failures == 0 ? 0 : 250 << failures;
  std::this_thread::sleep_for(std::chrono::milliseconds(std::max(own_ms, RetryAfterMs(status))));
}

bool IsHex(std::string_view text, size_t size) {
  return text.size() == size && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

absl::StatusOr<RemoteFile> Describe(const Request& reply, const std::string& url) {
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

// Appends what arrives to a file.
struct Sink {
  int fd;
  int64_t size;
  ProgressBar* progress;
  int error = 0;

  static size_t Write(const char* bytes, size_t /*one*/, size_t count, void* self) {
    Sink& sink = *static_cast<Sink*>(self);
    if (!WriteAll(sink.fd, {bytes, count})) {
      sink.error = errno;
      return CURL_WRITEFUNC_ERROR;
    }
    sink.size += static_cast<int64_t>(count);
    sink.progress->Show(sink.size);
    return count;
  }
};

absl::Status FetchRest(const HubOptions& options, const std::string& url, Sink& sink) {
  Request request(options, url);
  request.Set(CURLOPT_FOLLOWLOCATION, 1L);
  request.Set(CURLOPT_MAXREDIRS, long{kMaxRedirects});
  request.Set(CURLOPT_CONNECTTIMEOUT, long{options.stall_timeout_seconds});
  request.Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  request.Set(CURLOPT_LOW_SPEED_TIME, long{options.stall_timeout_seconds});
  request.Set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{sink.size});
  request.Set(CURLOPT_WRITEFUNCTION, &Sink::Write);
  request.Set(CURLOPT_WRITEDATA, &sink);
  return request.Perform();
}

absl::Status Verify(int fd, int64_t size, const std::string& expected) {
  const bool git_blob = expected.size() == 40;
  Digest digest(git_blob ? Digest::Kind::kSha1 : Digest::Kind::kSha256);
  if (git_blob) digest.Add(absl::StrCat("blob ", size) + '\0');
  std::vector<char> buffer(1 << 20);
  for (int64_t done = 0; done < size;) {
    const ssize_t count = pread(fd, buffer.data(), buffer.size(), done);
    if (count <= 0) break;
    digest.Add({buffer.data(), static_cast<size_t>(count)});
    done += count;
  }
  const std::string actual = digest.Finish();
  if (actual == expected) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the download is corrupt: its checksum is ", actual, ", not ", expected));
}

absl::StatusOr<RemoteFile> LookUpOnce(const HubOptions& options, const std::string& url) {
  std::string next = url;
  for (int hop = 0; hop < kMaxRedirects; ++hop) {
    Request request(options, next);
    request.Set(CURLOPT_NOBODY, 1L);
    request.Set(CURLOPT_TIMEOUT, long{options.lookup_timeout_seconds});
    CANVASS_RETURN_IF_ERROR(request.Perform());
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
  Sink sink{.fd = out.get(), .size = lseek(out.get(), 0, SEEK_END), .progress = &progress};

  int64_t furthest = sink.size;
  for (int fruitless = 0; sink.size != file.size;) {
    absl::Status status = FetchRest(options, url, sink);
    if (absl::IsOutOfRange(status)) {
      if (ftruncate(out.get(), 0) != 0) return absl::ErrnoToStatus(errno, "cannot write " + path);
      sink.size = 0;
      status = FetchRest(options, url, sink);
    }
    if (sink.error != 0) return absl::ErrnoToStatus(sink.error, "cannot write " + path);
    if (status.ok()) break;
    fruitless = sink.size > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, sink.size);
    if (!absl::IsUnavailable(status) || fruitless == kMaxFruitlessTries) return status;
    BackOff(status, fruitless);
  }

  absl::Status verdict = Verify(out.get(), sink.size, file.digest);
  if (!verdict.ok()) unlink(path.c_str());
  return verdict;
}

}  // namespace canvass
