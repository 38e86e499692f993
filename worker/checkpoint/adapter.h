// LoRA adapters, in PEFT's format.
#pragma once

#include <span>
#include <string>

#include "common/model/diffusion.h"
#include "worker/checkpoint/quantisation.h"
#include "worker/checkpoint/safetensors.h"

namespace canvass {

inline constexpr const char* kAdapterConfigFile = "/adapter_config.json";
inline constexpr const char* kAdapterWeightsFile = "/adapter_model.safetensors";
inline constexpr const char* kPointerHeadFile = "/head.pt";
inline constexpr const char* kAdapterNotesFile = "/canvass.json";
// Only for an adapter that was tuned with --chat-template.
inline constexpr const char* kAdapterTemplateFile = "/canvass_template.jinja";

// What `canvass tune` knows of an adapter and PEFT's files have no place for.
struct AdapterNotes {
  static constexpr int kFormatVersion = 1;

  std::string model;
  std::string revision;  // Empty if it is not known.
  int prompt_version = 0;
  bool questions_first = false;
  int diffusion_block = 0;  // Positive if it was trained to denoise.
  Token mask = Diffusion::kNoMask;
};

std::string FormatAdapterNotes(const AdapterNotes& notes);
// The defaults, for an adapter that has none or an empty `folder`.
absl::StatusOr<AdapterNotes> ReadAdapterNotes(const std::string& folder);

// The value of --model: `flag` if that is given, or else the model that the adapter in `folder` was
// made for, or else the default.
absl::StatusOr<std::string> ModelFor(const std::string& flag, const std::string& folder);

// The value of --chat-template: `flag` if that is given, or else the adapter's own, if any.
std::string TemplateFor(const std::string& flag, const std::string& adapter);

// The name of a factor, 'A' or 'B', of the update to a checkpoint's projection.
std::string AdapterTensorName(std::string_view projection, char factor);

// Maps a model's files, with the updates of the adapter in a folder, unless that is empty. Among
// `paths` may be the pointer head and the adapter of a Kev checkpoint. INVALID_ARGUMENT names
// whatever in an adapter would be left out.
absl::StatusOr<StoredTensors> MapWeights(std::span<const std::string> paths,
                                         const Quantisation& quantisation,
                                         const std::string& adapter);

}  // namespace canvass
