#include "common/config/settings.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "common/base/log.h"
#include "nlohmann/json.hpp"

namespace canvass {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TlsFiles, cert, key, ca)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ServerSettings, address, metrics_address, tls, api_keys_file,
                                   make_key, no_auth, allowed_origins, stall_seconds, drain_seconds,
                                   max_connection_age_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerSettings, server, model, chat_template, adapter,
                                   adapter_name, draft_model, rotations, device, dtype,
                                   tensor_parallel, diffusion, diffusion_block, mask_id, threads,
                                   cache_bytes, pass_tokens, plain_kernels, weights_dir,
                                   profile_dir, short_profile_seconds, profile_seconds,
                                   pass_timeout_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RequestLimits, max_options, max_questions, max_request_tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(QueueLimits, max_tokens, max_requests, max_wait_seconds)
// A launcher's workers are on private sockets, so there are no names to look up and no credentials.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SchedulerSettings, server, workers, worker_timeout_seconds,
                                   relay_worker_metrics, http_address, aliases_file, prompt_format,
                                   calibration_paths, require_calibration, limits, queue,
                                   request_memory_bytes, single_caller, drain_delay_seconds,
                                   log_requests)

std::string FormatSettings(const WorkerSettings& settings) {
  return nlohmann::json(settings).dump();
}
std::string FormatSettings(const SchedulerSettings& settings) {
  return nlohmann::json(settings).dump();
}

template <typename Settings>
bool ReadLaunch(int argc, char** argv, Settings& settings) {
  if (argc != 6 || argv[1] != std::string_view("--launched")) return false;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != std::stoi(argv[3])) _exit(1);
  setpgid(0, 0);
  std::signal(SIGTTOU, SIG_IGN);  // It may write to the terminal from the background.
  nlohmann::json::parse(argv[5]).get_to(settings);
  settings.server.ready_fd = std::stoi(argv[2]);
  SetJsonLogs(argv[4] == std::string_view("json"));
  return true;
}
template bool ReadLaunch(int, char**, WorkerSettings&);
template bool ReadLaunch(int, char**, SchedulerSettings&);

}  // namespace canvass
