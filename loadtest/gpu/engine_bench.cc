// Times the engine alone, with no gRPC: `engine-bench MODEL_FOLDER DEVICE REQUESTS.json`.
// latency.py writes the requests and reads the JSON that this prints.
#include <torch/csrc/autograd/profiler_kineto.h>

#include <algorithm>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/program.h"
#include "common/base/resources.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/config/settings.h"
#include "worker/engine/engine.h"
#include "worker/models/load.h"

namespace canvass {
namespace {

constexpr int kWarmUpRounds = 2;

TokenTree TreeOf(const Json& request) {
  TokenTree tree{{{.tokens = request.at("state").get<std::vector<Token>>()}}};
  for (const Json& question : request.at("questions")) {
    tree.nodes.push_back(
        {0, question.get<std::vector<Token>>(), request.at("labels").get<std::vector<Token>>()});
  }
  return tree;
}

// The launches and milliseconds of each kernel of `work`, or on the CPU of each operator.
Json TimeKernels(bool on_gpu, absl::FunctionRef<void()> work) {
  namespace profiler = torch::profiler::impl;
  const profiler::ProfilerConfig config(profiler::ProfilerState::KINETO);
  std::set activities = {profiler::ActivityType::CPU};
  if (on_gpu) activities.insert(profiler::ActivityType::CUDA);
  torch::autograd::profiler::prepareProfiler(config, activities);
  torch::autograd::profiler::enableProfiler(config, activities);
  work();
  const auto result = torch::autograd::profiler::disableProfiler();
  std::map<std::string, std::pair<int, double>> kernels;
  for (const auto& event : result->events()) {
    if (on_gpu != (event.deviceType() == c10::kCUDA)) continue;
    auto& [launches, ms] = kernels[event.name()];
    ++launches;
    ms += static_cast<double>(event.durationNs()) / 1e6;
  }
  return kernels;
}

absl::StatusOr<Json> Time(const LoadedModel& loaded, int pass_tokens, const Json& request) {
  Engine engine(*loaded.model, pass_tokens);
  const TokenTree tree = TreeOf(request);
  absl::StatusOr<JobResult> result = JobResult();
  int sent = 0;
  int passes = 0;
  const auto answer = [&] {
    // A scope of its own keeps a request from finding its state in the cache.
    engine.Submit({.tree = tree,
                   .strategy = "single_pass",
                   .scope = {request.at("cached") == true ? "" : absl::StrCat(++sent)},
                   .finish = [&](absl::StatusOr<JobResult> own) { result = std::move(own); }});
    for (passes = 0; !engine.idle(); ++passes) engine.Step();
  };
  Json report;
  for (int round = -kWarmUpRounds; round < request.at("rounds").get<int>(); ++round) {
    const Clock::time_point start = Clock::now();
    answer();
    if (round >= 0) report["ms"].push_back(Milliseconds(Clock::now() - start));
    CANVASS_RETURN_IF_ERROR(result.status());
  }
  report["logits"] = result->logits;
  report["passes"] = passes;
  if (request.at("by_kernel") == true)
    report["kernels"] = TimeKernels(loaded.gpu_status().has_value(), answer);
  return report;
}

// Prints a line for the model, one for each request as soon as it is timed, and one for the GPU.
absl::Status Bench(const std::string& folder, const std::string& device, const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  CANVASS_ASSIGN_OR_RETURN(const Json requests, ParseJson(text));
  const int pass_tokens = device == "cpu" ? kCpuPassTokens : kGpuPassTokens;
  CANVASS_ASSIGN_OR_RETURN(
      const LoadedModel loaded,
      LoadModel(
          folder + "/config.json", [&] { return std::vector{folder + "/model.safetensors"}; },
          {.device = device, .dtype = "bf16", .threads = UsableCpus(), .pass_tokens = pass_tokens},
          int64_t{4} << 30));
  const auto print = [](const Json& line) { return Print(line.dump() + "\n"); };
  CANVASS_RETURN_IF_ERROR(
      print({{"summary", loaded.summary}, {"identical_bits", loaded.identical_bits}}));
  for (const Json& request : requests) {
    CANVASS_ASSIGN_OR_RETURN(const Json report, Time(loaded, pass_tokens, request));
    CANVASS_RETURN_IF_ERROR(print(report));
  }
  const GpuStatus status = loaded.gpu_status().value_or(GpuStatus());
  return print({{"enabled", status.enabled},
                {"graphs", status.graphs},
                {"eager_passes", status.eager_passes},
                {"graph_passes", status.graph_passes}});
}

}  // namespace
}  // namespace canvass

int main(int argc, char** argv) {
  return canvass::RunProgram("engine-bench", [&] {
    if (argc != 4) return canvass::Invalid("usage: engine-bench MODEL_FOLDER DEVICE REQUESTS.json");
    return canvass::Bench(argv[1], argv[2], argv[3]);
  });
}
