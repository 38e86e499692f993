#include "cli/commands/input_flags.h"
#include "cli/outputs.h"
#include "common/model/diffusion.h"

namespace canvass {

void AddTuneFlags(CLI::App& command, TuneOptions& options) {
  const auto add = [&](const char* flag, auto& value, const char* help, CLI::Validator check = {}) {
    return command.add_option(flag, value, help)->check(std::move(check))->capture_default_str();
  };
  AddCaseFlags(command, options.cases);
  AddOutputFlag(command, "-o,--output", options.output,
                "The folder for the adapter. An unfinished run in it is resumed", /*folder=*/true)
      ->required();
  add("--model", options.model,
      "A Hugging Face ID[@REVISION], or a folder; by default as for `serve`");
  AddChatTemplateFlag(command, options.chat_template);
  AddPromptFormatFlag(command, options.prompt_format);
  add("--adapter", options.adapter, "An adapter of the same rank and alpha to start from");
  add("--device", options.device, "auto, cpu or cuda[:N]");
  add("--dtype", options.dtype, "Of the frozen weights", CLI::IsMember({"f32", "bf16"}));
  AddNumber(command, "--threads", options.threads, 0, 4096, "By default all usable CPUs");
  add("--objective", options.objective, "block-diffusion also teaches the model the canvas",
      CLI::IsMember({"labels", "block-diffusion"}));
  add("--loss", options.loss, "On the labels", CLI::IsMember({"log", "brier"}));
  AddNumber(command, "--rank", options.rank, 1, 1024, "Of the updates");
  AddNumber(command, "--alpha", options.alpha, 1e-3, 1e4,
            "The updates are scaled by this over the rank");
  AddNumber(command, "--learning-rate", options.learning_rate, 0.0, 1.0, "At its peak");
  AddNumber(command, "--epochs", options.epochs, 1, 10000, "The most passes over the cases");
  add("--batch-size", options.batch_cases, "The cases in a step", Positive());
  add("--pass-tokens", options.pass_tokens,
      "Bounds the memory: a step is split into passes of about this many", Positive());
  AddNumber(command, "--validation", options.validation_share, 0.0, 0.9,
            "The share of the cases to hold out");
  add("--patience", options.patience, "Stop after this many epochs that are no better on those",
      Positive());
  AddNumber(command, "--stop-after", options.stop_after, 0, kMaxCount,
            "Pause after this many steps, as an interrupt would");
  AddNumber(command, "--diffusion-block", options.diffusion_block, 2, Diffusion::kMaxBlock,
            "For block-diffusion");
  AddNumber(command, "--mask-id", options.mask_id, -1, kMaxCount,
            "For block-diffusion; by default the model's, or an unused special token");
  AddExamples(command, {"canvass tune labelled.csv --questions q.json --loss brier -o adapter"});
}

}  // namespace canvass
