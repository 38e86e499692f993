// Times the engine alone, with no gRPC: `engine-bench MODEL_FOLDER DEVICE REQUESTS.json`.
// loadtest/gpu_check.py writes the requests and reads the JSON that this prints.
#include <algorithm>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/program.h"
#include "common/base/resources.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "worker/engine/engine.h"
#include "worker/models/load.h"

namespace canvass {
namespace {

constexpr int kPassTokens = 4096;
constexpr int kWarmUpRounds = 4;  // Enough for graphs to be captured.

TokenTree TreeOf(const Json& request) {
  TokenTree tree{{{.tokens = request.at("state").get<std::vector<Token>>()}}};
  for (const Json& question : request.at("questions")) {
    tree.nodes.push_back(
        {0, question.get<std::vector<Token>>(), request.at("labels").get<std::vector<Token>>()});
  }
  return tree;
}

// Each round sends `together` copies of the request, none of which finds its state in the cache.
absl::StatusOr<Json> Time(Model& model, const Json& request) {
  Engine engine(model, kPassTokens);
  const TokenTree tree = TreeOf(request);
  absl::Status status;
  std::vector<float> logits;
  const auto finish = [&](const absl::StatusOr<JobResult>& result) {
    status.Update(result.status());
    if (result.ok()) logits = result->logits;
  };
  std::vector<double> times;
  for (int round = -kWarmUpRounds; round < request.at("rounds").get<int>(); ++round) {
    const Clock::time_point start = Clock::now();
    for (int copy = 0; copy < request.at("together").get<int>(); ++copy) {
      engine.Submit({.tree = tree,
                     .strategy = "single_pass",
                     .scope = {absl::StrCat(round, "/", copy)},
                     .finish = finish});
    }
    while (!engine.idle()) engine.Step();
    CANVASS_RETURN_IF_ERROR(status);
    if (round >= 0) times.push_back(Milliseconds(Clock::now() - start));
  }
  return Json{{"ms", times}, {"logits", logits}};
}

absl::Status Bench(const std::string& folder, const std::string& device, const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  CANVASS_ASSIGN_OR_RETURN(const Json requests, ParseJson(text));
  CANVASS_ASSIGN_OR_RETURN(
      const LoadedModel loaded,
      LoadModel(
          folder + "/config.json", [&] { return std::vector{folder + "/model.safetensors"}; },
          {.device = device, .dtype = "bf16", .threads = UsableCpus(), .pass_tokens = kPassTokens},
          int64_t{4} << 30));
  Json report = {{"summary", loaded.summary}};
  for (const Json& request : requests) {
    CANVASS_ASSIGN_OR_RETURN(report["results"].emplace_back(), Time(*loaded.model, request));
  }
  if (const std::optional<GpuStatus> status = loaded.gpu_status()) {
    report["enabled"] = status->enabled;
    report["passes"] = {{"eager", status->eager_passes}, {"graph", status->graph_passes}};
  }
  return Print(report.dump() + "\n");
}

}  // namespace
}  // namespace canvass

int main(int argc, char** argv) {
  return canvass::RunProgram("engine-bench", [&] {
    if (argc != 4) return canvass::Invalid("usage: engine-bench MODEL_FOLDER DEVICE REQUESTS.json");
    return canvass::Bench(argv[1], argv[2], argv[3]);
  });
}
