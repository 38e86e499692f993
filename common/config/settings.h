// What the programs' flags set.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace canvass {

// Paths of PEM files.
struct TlsFiles {
  std::string cert;  // Our own certificate chain; empty for none.
  std::string key;
  std::string ca;  // What the other side's certificate must be signed by.
};

struct ClientSettings {
  bool tls = false;  // Implied by any of `files`.
  TlsFiles files;
  std::string server_name;  // To expect in the server's certificate, if not the host dialled.
  std::string api_key_file;
  std::string api_key;  // Used if there is no file.
};

struct ServerSettings {
  std::string address;  // "HOST:PORT" or "unix:PATH". Port 0 takes any free one.
  int ready_fd = -1;    // If set, gets one line with the address once the server can answer.
  std::string metrics_address;  // For metrics and probes in plain HTTP; empty for none.
  TlsFiles tls;
  std::string api_keys_file;
  bool make_key = false;  // Whether to write that file if it is missing.
  bool no_auth = false;   // Whether it may listen beyond loopback with no check of its callers.
  std::vector<std::string> allowed_origins;
  double stall_seconds = 30;  // How long a gRPC caller may take to send or to read a message.
  double drain_seconds = 30;  // How long a stopping server lets calls in progress run on.
  double max_connection_age_seconds = 0;  // 0 for no limit.
};

struct WorkerSettings {
  ServerSettings server{.address = "127.0.0.1:50052"};
  std::string model;          // Empty for the adapter's, or else the default.
  std::string chat_template;  // A file, or "none". Empty for the model's own.
  std::string adapter;        // A folder; empty for none.
  std::string adapter_name;   // Empty for the folder's.
  std::string draft_model;    // Empty for none.
  int rotations = 1;
  std::string device = "auto";
  std::string dtype = "auto";
  int tensor_parallel = 1;
  std::string diffusion = "auto";  // How a diffusion model attends.
  int diffusion_block = 0;         // 0 means the model's.
  int mask_id = -1;                // -1 means the model's.
  int threads = 0;                 // 0 means DefaultThreads().
  int64_t cache_bytes = 0;         // 0 means DefaultCacheBytes().
  int pass_tokens = 0;             // 0 means the device's.
  bool plain_kernels = false;
  std::string weights_dir;  // For converted weights. Empty for the default, or "none".
  std::string profile_dir;  // Empty for the default.
  double short_profile_seconds = 10;
  double profile_seconds = 0;       // If not 0, a full profile is taken in this time.
  double pass_timeout_seconds = 0;  // 0 means by the profile.
};

struct RequestLimits {
  int max_options = 255;
  int max_questions = 65536;
  int max_request_tokens = 262144;
};

// For each model.
struct QueueLimits {
  int64_t max_tokens = 0;  // 0 means by the profiles of its workers.
  int max_requests = 1024;
  double max_wait_seconds = 30;  // For a place in the queue.
};

struct SchedulerSettings {
  ServerSettings server{.address = "127.0.0.1:50051"};
  std::vector<std::string> workers;
  std::vector<std::string> worker_dns;  // "HOST:PORT", with a worker at each address of the host.
  ClientSettings worker_link;
  double worker_timeout_seconds = 3;
  bool relay_worker_metrics = false;
  std::string http_address;  // Empty for none.
  std::string aliases_file;
  std::string prompt_format;                   // A version or a file. Empty for the latest.
  std::vector<std::string> calibration_paths;  // Files and folders.
  bool require_calibration = false;
  RequestLimits limits;
  QueueLimits queue;
  int64_t request_memory_bytes = 256 << 20;
  bool single_caller = false;  // Whether only the command that started it can reach it.
  double drain_delay_seconds = 0;
  std::string log_requests = "all";
};

// A launcher hands its children their settings whole, in this form.
std::string FormatSettings(const WorkerSettings& settings);
std::string FormatSettings(const SchedulerSettings& settings);
// A launcher starts a server as `PROGRAM --launched READY_FD PARENT LOG_FORMAT SETTINGS`, so that
// it reads no flag or variable again. Returns whether this one was. It then ends with its parent,
// and leaves Ctrl-C to it.
template <typename Settings>
bool ReadLaunch(int argc, char** argv, Settings& settings);

inline constexpr int kCpuPassTokens = 1024;
inline constexpr int kGpuPassTokens = 4096;
inline constexpr int kMaxRotations = 16;
inline constexpr int kMaxRequestBytes = 32 << 20;
inline constexpr int kMaxWorkerMessageBytes = 256 << 20;

}  // namespace canvass
