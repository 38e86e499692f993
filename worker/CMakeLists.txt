add_library(canvass_pass STATIC pass.cc)
target_link_libraries(canvass_pass PUBLIC canvass_common)

add_library(canvass_kernels STATIC
  kernels/collectives.cc kernels/kernels.cc kernels/lookback.cc kernels/pass_runner.cc
  kernels/plain_attention.cc kernels/plain_delta_rule.cc kernels/plain_mixture.cc)
target_link_libraries(canvass_kernels PUBLIC canvass_pass canvass_libtorch)
add_subdirectory(kernels/cuda)

if(CANVASS_TUNED_CPU)
  find_package(dnnl CONFIG REQUIRED GLOBAL)
  find_package(hwy CONFIG REQUIRED GLOBAL)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  # Highway compiles each of these several times over, by having it include itself.
  set(vector_sources kernels/cpu/attention.cc kernels/cpu/delta_rule.cc kernels/cpu/panel.cc
    kernels/cpu/quantize.cc kernels/cpu/rows.cc)
  set_source_files_properties(${vector_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(canvass_kernels PRIVATE ${vector_sources}
    kernels/cpu/amx_panel.cc kernels/cpu/attention_tiles.cc kernels/cpu/instructions.cc
    kernels/cpu/matrix.cc kernels/cpu/parallel.cc kernels/cpu/products.cc
    kernels/cpu/projections.cc kernels/cpu/tuned_kernels.cc kernels/cpu/weight_store.cc)
  target_link_libraries(canvass_kernels PUBLIC DNNL::dnnl hwy::hwy PRIVATE OpenMP::OpenMP_CXX)
  # The kernels are built for AVX-512, AVX2 and the x86-64 baseline; other targets would add nothing.
  target_compile_definitions(canvass_kernels PUBLIC
    CANVASS_TUNED_CPU "HWY_DISABLED_TARGETS=((HWY_AVX3-1)|HWY_SSE4|HWY_SSSE3)")
endif()

# What a checkpoint holds, read without libtorch. A new family changes the registry, and so has its
# file found.
file(GLOB families models/families/*.cc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS models/families/registry.inc)
add_library(canvass_checkpoint STATIC
  checkpoint/adapter.cc checkpoint/checkpoint.cc checkpoint/quantised_layouts.cc
  checkpoint/quantised_matrix.cc checkpoint/safetensors.cc checkpoint/torch_file.cc
  models/config.cc models/diffusion.cc models/families.cc models/quantisation_config.cc
  models/rope.cc models/weight_sizes.cc ${families})
target_link_libraries(canvass_checkpoint PUBLIC canvass_common)

add_library(canvass_layers STATIC
  layers/attention.cc layers/block_stack.cc layers/cache_pools.cc layers/delta_net.cc
  layers/experts.cc layers/head.cc layers/hyper_stack.cc layers/indexer.cc
  layers/ngram_table.cc layers/pass_context.cc layers/per_layer_input.cc layers/probed_tokens.cc
  layers/readouts.cc layers/weights.cc)
target_link_libraries(canvass_layers PUBLIC canvass_checkpoint canvass_kernels)

add_library(canvass_models STATIC
  kernels/select.cc models/cache_budget.cc models/decoder.cc models/load.cc models/sharding.cc
  models/warm_up.cc)
target_link_libraries(canvass_models PUBLIC canvass_gpus canvass_layers $<TARGET_NAME_IF_EXISTS:canvass_cuda>)

# One unity source each, so that large headers are read once.
set_target_properties(canvass_checkpoint canvass_kernels canvass_layers canvass_models
  PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

# Policy only: it sees a model through models/model.h, and links no libtorch.
add_library(canvass_engine STATIC
  engine/batch_policy.cc engine/engine.cc engine/fair_shares.cc engine/job_sequence.cc
  engine/cache/cache_scope.cc engine/cache/prefix_cache.cc engine/cache/snapshot_cache.cc
  engine/generate/autoregressive.cc engine/generate/block_diffusion.cc engine/generate/draft_policy.cc
  engine/generate/drafter.cc engine/generate/generation.cc engine/generate/reply.cc
  engine/strategies/canvas_task.cc engine/strategies/canvas_tree.cc engine/strategies/probed_pages.cc
  engine/strategies/snapshot_trail.cc engine/strategies/strategies.cc engine/strategies/tree_walk.cc)
target_link_libraries(canvass_engine PUBLIC canvass_pass)
set_target_properties(canvass_engine PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

add_library(canvass_tuning STATIC tune/lora.cc tune/training_kernels.cc tune/training_pass.cc)
target_link_libraries(canvass_tuning PUBLIC canvass_models)

add_subdirectory(parallel)
if(CANVASS_PROGRAMS)
  add_library(canvass_source STATIC checkpoint/decision_configs.cc checkpoint/model_source.cc)
  target_link_libraries(canvass_source PUBLIC canvass_checkpoint canvass_hub)
  add_subdirectory(grammar)
  add_subdirectory(service)
endif()
