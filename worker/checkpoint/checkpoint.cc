#include "worker/checkpoint/checkpoint.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace canvass {
namespace {

// The prefix under which wrappers have put the module `name`, or `usual` if there is none.
std::string FindWrapped(const StoredTensors& tensors, std::string_view name, std::string usual) {
  for (const auto& [stored, tensor] : tensors) {
    if (WithoutWrappers(stored) == name) return stored.substr(0, stored.size() - name.size());
  }
  return usual;
}

}  // namespace

std::string_view WithoutWrappers(std::string_view name) {
  while (absl::ConsumePrefix(&name, "model.") || absl::ConsumePrefix(&name, "language_model.")) {
  }
  return name;
}

Checkpoint::Checkpoint(const StoredTensors& tensors, TensorNames names)
    : tensors_(tensors), names_(std::move(names)) {
  if (names_.body.empty()) names_.body = FindWrapped(tensors, "embed_tokens.weight", "model.");
  if (names_.head.empty()) names_.head = FindWrapped(tensors, "lm_head.weight", "") + "lm_head.";
}

Checkpoint::Place Checkpoint::Find(const std::string& role) const {
  const auto place = [&](const std::string& name) {
    const auto found = tensors_.find(name);
    return Place{name, found == tensors_.end() ? nullptr : &found->second};
  };
  for (const auto& [stored, parts] : names_.fusions) {
    std::string name = role;
    std::optional<Place::Rows> rows;
    int64_t total = 0;
    for (const auto& [part, count] : parts) {
      if (!rows && absl::StrReplaceAll({{part, stored}}, &name) > 0) rows = {total, count};
      total += count;
    }
    if (rows) return {name, place(name).tensor, Place::Rows{rows->first, rows->count, total}};
  }
  for (const TensorNames::Spelling& spelling : names_.spellings) {
    if (Place spelt = place(absl::StrReplaceAll(role, spelling)); spelt.tensor != nullptr)
      return spelt;
  }
  if (tensors_.contains(role) || names_.spellings.empty()) return place(role);
  return place(absl::StrReplaceAll(role, names_.spellings[0]));
}

}  // namespace canvass
