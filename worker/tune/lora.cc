#include "worker/tune/lora.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <cstring>
#include <set>

#include "common/base/json.h"
#include "common/base/status.h"
#include "worker/layers/weights.h"
#include "worker/models/decoder.h"
#include "worker/tune/training_kernels.h"

namespace canvass {
namespace {

constexpr int64_t kUnusedCacheBytes = 512 << 20;

std::string Safetensors(const std::map<std::string, at::Tensor>& tensors, const Json& metadata) {
  Json header = {{"__metadata__", metadata}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor numbers = tensor.detach().cpu().contiguous();
    AppendMember(header, name,
                 {{"dtype", "F32"},
                  {"shape", numbers.sizes().vec()},
                  {"data_offsets", {data.size(), data.size() + numbers.nbytes()}}});
    data.append(static_cast<const char*>(numbers.data_ptr()), numbers.nbytes());
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text + data;
}

class TorchLoraModel final : public LoraModel {
 public:
  TorchLoraModel(std::shared_ptr<TrainingKernels> kernels, std::unique_ptr<Model> model,
                 const LoraOptions& options)
      : kernels_(std::move(kernels)), model_(std::move(model)), options_(options) {}

  absl::StatusOr<PassOutput> Run(const Pass& pass) override { return model_->Run(pass); }

  absl::Status Backward(const Pass& pass, const PassOutput& slopes) override try {
    std::map<Readout::Kind, std::vector<float>> by_kind;
    auto next = slopes.begin();
    for (const Segment& segment : pass.segments) {
      for (const Readout& readout : segment.readouts) {
        std::vector<float>& own = by_kind[readout.kind];
        own.insert(own.end(), next->begin(), next->end());
        ++next;
      }
    }
    std::vector<at::Tensor> parts;
    parts.reserve(by_kind.size());
    for (auto& [kind, own] : by_kind)
      parts.push_back(at::from_blob(own.data(), {std::ssize(own)}, at::kFloat));
    if (!parts.empty())
      std::exchange(kernels_->runner().outputs, {}).backward(at::cat(parts).to(kernels_->device()));
    return absl::OkStatus();
  } catch (const c10::Error& error) {
    return absl::InternalError(
        absl::StrCat("cannot take this model's gradients: ", error.what_without_backtrace()));
  }

  void Step(int step, double learning_rate) override {
    constexpr double kMeanDecay = 0.9;
    constexpr double kSquareDecay = 0.99;
    constexpr double kWeightDecay = 0.01;
    const at::NoGradGuard no_grad;
    at::Tensor squares = at::zeros({}, kernels_->device());
    for (const auto& [name, factor] : kernels_->factors) {
      if (factor.value.grad().defined()) squares.add_(factor.value.grad().square().sum());
    }
    const double clip = 1 / std::max(1.0, std::sqrt(squares.item<double>()));
    const at::Tensor steps = at::zeros({}, kernels_->device()).fill_(step);
    for (auto& [name, factor] : kernels_->factors) {
      if (!factor.value.grad().defined()) continue;
      const at::Tensor gradient =
          std::exchange(factor.value.mutable_grad(), {}).mul_(clip).contiguous();
      at::_fused_adamw_(factor.value, gradient, factor.mean, factor.square, {}, steps,
                        learning_rate, kMeanDecay, kSquareDecay, kWeightDecay, /*eps=*/1e-8,
                        /*amsgrad=*/false,
                        /*maximize=*/false);
    }
  }

  std::string AdapterConfig(const std::string& model) const override {
    std::set<std::string> modules;
    for (const auto& [name, factor] : kernels_->factors) {
      const size_t start = std::string_view("base_model.model.").size();
      modules.insert(name.substr(start, name.rfind(".lora_") - start));
    }
    const Json config = {
        {"peft_type", "LORA"}, {"task_type", "CAUSAL_LM"},     {"base_model_name_or_path", model},
        {"r", options_.rank},  {"lora_alpha", options_.alpha}, {"lora_dropout", 0.0},
        {"bias", "none"},      {"target_modules", modules}};
    return config.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
  }

  std::string AdapterWeights() const override {
    std::map<std::string, at::Tensor> tensors;
    for (const auto& [name, factor] : kernels_->factors) tensors[name] = factor.value;
    return Safetensors(tensors, {{"format", "pt"}});
  }

  std::string Checkpoint(const std::string& note) const override {
    std::map<std::string, at::Tensor> tensors;
    for (const auto& [name, factor] : kernels_->factors)
      tensors.insert(
          {{name, factor.value}, {name + ".mean", factor.mean}, {name + ".square", factor.square}});
    return Safetensors(tensors, {{"canvass", note}});
  }

  absl::Status Restore(const StoredTensors& tensors) override try {
    const at::NoGradGuard no_grad;
    const canvass::Checkpoint file(tensors);
    const Weights stored(file, *kernels_);
    for (const auto& [name, factor] : kernels_->factors) {
      factor.value.copy_(stored.View(name, factor.value.sizes()));
      if (!stored.Has(name + ".mean")) continue;
      factor.mean.copy_(stored.View(name + ".mean", factor.value.sizes()));
      factor.square.copy_(stored.View(name + ".square", factor.value.sizes()));
    }
    return absl::OkStatus();
  } catch (const std::invalid_argument& error) {
    return Invalid(error.what());
  }

 private:
  std::shared_ptr<TrainingKernels> kernels_;
  std::unique_ptr<Model> model_;
  LoraOptions options_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LoraModel>> LoraModel::Load(const DecoderSpec& spec,
                                                           const StoredTensors& tensors,
                                                           const LoraOptions& options) {
  at::set_num_threads(options.threads);
  const auto kernels = std::make_shared<TrainingKernels>(options);
  CANVASS_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                           LoadDecoder(spec, tensors, kernels, kUnusedCacheBytes));
  if (kernels->factors.empty())
    return Invalid("this model has no projection that LoRA could adapt");
  return std::make_unique<TorchLoraModel>(kernels, std::move(model), options);
}

std::string CheckpointNote(std::string_view file) {
  uint64_t length = 0;
  if (file.size() < sizeof(length)) return "";
  std::memcpy(&length, file.data(), sizeof(length));
  const Json header = ParseJson(file.substr(sizeof(length), length)).value_or(Json());
  const Json& note = Member(Member(header, "__metadata__"), "canvass");
  return note.is_string() ? note.get<std::string>() : "";
}

}  // namespace canvass
