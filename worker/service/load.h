// Loads the models that a worker's flags name.
#pragma once

#include "common/config/settings.h"
#include "common/net/wire.h"
#include "worker/checkpoint/model_source.h"
#include "worker/models/load.h"

namespace canvass {

// Loads the model with its adapter, once its small files have been checked. Fills in what they say
// of it.
absl::StatusOr<LoadedModel> LoadServedModel(const WorkerSettings& settings,
                                            const ModelSource& source,
                                            wire::DescribeResponse& description,
                                            std::vector<Token>& end_tokens);

// Its `model` is null if there is none. INVALID_ARGUMENT unless it has the tokens of `target`.
absl::StatusOr<LoadedModel> LoadDraftModel(const WorkerSettings& settings,
                                           const ModelFiles& target);

}  // namespace canvass
