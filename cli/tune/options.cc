#include "cli/tune/options.h"

#include "cli/commands/input_flags.h"
#include "cli/outputs.h"
#include "common/diffusion.h"

namespace canvass {

void AddTuneFlags(CLI::App& command, TuneOptions& options) {
  const auto add = [&](const char* flag, auto& value, const char* help, CLI::Validator check = {}) {
    return command.add_option(flag, value, help)->check(std::move(check))->capture_default_str();
  };
  const auto range = [](auto least, auto most) { return CLI::Range(least, most).description(""); };
  AddCaseFlags(command, options.cases);
  AddOutputFolderFlag(command, "-o,--output", options.output,
                      "The folder for the adapter. An unfinished run in it is resumed")
      ->required();
  add("--model", options.model,
      "A Hugging Face ID[@REVISION], or a folder; by default as for `serve`");
  AddChatTemplateFlag(command, options.chat_template);
  AddPromptFormatFlag(command, options.prompt_format);
  add("--adapter", options.adapter, "An adapter of the same rank and alpha to start from");
  add("--device", options.device, "auto, cpu or cuda[:N]");
  add("--dtype", options.dtype, "Of the frozen weights", CLI::IsMember({"f32", "bf16"}));
  add("--threads", options.threads, "By default all usable CPUs", range(0, 4096));
  add("--objective", options.objective, "block-diffusion also teaches the model the canvas",
      CLI::IsMember({"labels", "block-diffusion"}));
  add("--loss", options.loss, "On the labels", CLI::IsMember({"log", "brier"}));
  add("--rank", options.rank, "Of the updates", range(1, 1024));
  add("--alpha", options.alpha, "The updates are scaled by this over the rank", range(1e-3, 1e4));
  add("--learning-rate", options.learning_rate, "At its peak", range(0.0, 1.0));
  add("--epochs", options.epochs, "The most passes over the cases", range(1, 10000));
  add("--batch-size", options.batch_cases, "The cases in a step", Positive());
  add("--pass-tokens", options.pass_tokens,
      "Bounds the memory: a step is split into passes of about this many", Positive());
  add("--validation", options.validation_share, "The share of the cases to hold out",
      range(0.0, 0.9));
  add("--patience", options.patience, "Stop after this many epochs that are no better on those",
      Positive());
  add("--stop-after", options.stop_after, "Pause after this many steps, as an interrupt would",
      range(0, 1 << 30));
  add("--diffusion-block", options.diffusion_block, "For block-diffusion",
      range(2, Diffusion::kMaxBlock));
  add("--mask-id", options.mask_id,
      "For block-diffusion; by default the model's, or an unused special token",
      range(-1, 1 << 30));
  AddExamples(command, {"canvass tune labelled.csv --questions q.json --loss brier -o adapter"});
}

}  // namespace canvass
