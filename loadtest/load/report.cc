#include "loadtest/load/report.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "scheduler/api/messages.h"

namespace canvass {
namespace {

// By nearest rank. Null if there are no values.
Json Percentiles(std::vector<double> values) {
  if (values.empty()) return nullptr;
  std::ranges::sort(values);
  const auto at = [&](size_t percent) { return values[(percent * values.size() + 99) / 100 - 1]; };
  return {{"p50", at(50)}, {"p90", at(90)}, {"p99", at(99)}, {"max", values.back()}};
}

Json Summarise(const std::vector<Shot>& shots, double seconds) {
  std::map<std::string, std::vector<double>> series;
  std::map<std::string, int> errors;
  std::map<std::string, int> strategies;
  int sent = 0;
  double delivered = 0;
  double delivered_tokens = 0;
  double input_tokens = 0;
  double cached_tokens = 0;
  for (const Shot& shot : shots) {
    const bool ok = shot.code == absl::StatusCode::kOk;
    if (ok && shot.end_seconds >= 0 && shot.end_seconds <= seconds) {
      ++delivered;
      delivered_tokens += shot.input_tokens - shot.cached_tokens;
    }
    if (shot.warmup) continue;
    ++sent;
    if (shot.refused) {
      series["refusal_ms"].push_back(shot.latency_ms);
    } else if (!ok) {
      ++errors[absl::StatusCodeToString(shot.code)];
    } else {
      ++strategies[StrategyName(shot.strategy)];
      input_tokens += shot.input_tokens;
      cached_tokens += shot.cached_tokens;
      series["latency_ms"].push_back(shot.latency_ms);
      series["queue_ms"].push_back(shot.queue_ms);
      series["compute_ms"].push_back(shot.compute_ms);
      series["overhead_ms"].push_back(shot.latency_ms - shot.queue_ms - shot.compute_ms);
      series["prediction_error"].push_back(std::abs(shot.predicted_ms / shot.compute_ms - 1));
    }
  }
  const auto answered = std::ssize(series["latency_ms"]);
  const auto refused = std::ssize(series["refusal_ms"]);
  Json summary = {{"sent", sent},
                  {"answered", answered},
                  {"refused", refused},
                  {"failed", sent - answered - refused},
                  {"errors", errors},
                  {"answers_per_second", delivered / seconds},
                  {"computed_tokens_per_second", delivered_tokens / seconds},
                  {"cached_token_ratio", cached_tokens / std::max(1.0, input_tokens)},
                  {"strategies", strategies}};
  for (const char* name :
       {"latency_ms", "queue_ms", "compute_ms", "overhead_ms", "refusal_ms", "prediction_error"}) {
    summary[name] = Percentiles(std::move(series[name]));
  }
  return summary;
}

std::string FormatGroup(const std::string& title, const Json& group) {
  std::string text = absl::StrFormat(
      "%s\n  %d sent: %d answered, %d refused, %d failed\n  %.2f answers/s, %.0f computed "
      "tokens/s, %.0f%% of tokens cached\n",
      title, group["sent"].get<int>(), group["answered"].get<int>(), group["refused"].get<int>(),
      group["failed"].get<int>(), group["answers_per_second"].get<double>(),
      group["computed_tokens_per_second"].get<double>(),
      100 * group["cached_token_ratio"].get<double>());
  for (const char* counts : {"strategies", "errors"}) {
    for (const auto& [name, count] : group[counts].items())
      absl::StrAppendFormat(&text, "  %s: %d\n", name, count.get<int>());
  }
  absl::StrAppendFormat(&text, "  %-18s%10s%10s%10s%10s\n", "", "p50", "p90", "p99", "max");
  for (const auto& [name, values] : group.items()) {
    if (!values.contains("p50")) continue;
    absl::StrAppendFormat(&text, "  %-18s", name);
    for (const Json& value : values) absl::StrAppendFormat(&text, "%10.2f", value.get<double>());
    text += "\n";
  }
  return text;
}

}  // namespace

Json SummariseLoad(const LoadPlan& plan, const std::vector<LoadShape>& shapes,
                   const std::vector<Shot>& shots) {
  Json summary = {{"plan",
                   {{"loop", plan.rate > 0 ? "open" : "closed"},
                    {"seconds", plan.seconds},
                    {"seed", plan.seed}}},
                  {"total", Summarise(shots, plan.seconds)},
                  {"shapes", Json::array()}};
  summary["plan"][plan.rate > 0 ? "rate" : "concurrency"] =
      plan.rate > 0 ? Json(plan.rate) : Json(plan.concurrency);
  for (size_t i = 0; i < shapes.size(); ++i) {
    std::vector<Shot> own;
    std::ranges::copy_if(shots, std::back_inserter(own),
                         [i](const Shot& shot) { return shot.shape == i; });
    summary["shapes"].push_back(Summarise(own, plan.seconds));
    summary["shapes"].back()["shape"] = shapes[i].name;
  }
  return summary;
}

std::string FormatLoadTable(const Json& summary) {
  std::string text;
  for (const Json& shape : summary["shapes"])
    text += (text.empty() ? "" : "\n") + FormatGroup(shape["shape"].get<std::string>(), shape);
  return summary["shapes"].size() > 1 ? text + "\n" + FormatGroup("total", summary["total"]) : text;
}

}  // namespace canvass
