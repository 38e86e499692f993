add_executable(canvass-worker
  ../main.cc ../profile/audit.cc ../profile/sampler.cc ../profile/store.cc load.cc messages.cc metrics.cc
  serve.cc service.cc watched_weights.cc)
set_target_properties(canvass-worker PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(canvass-worker PRIVATE
  canvass_engine canvass_grammar canvass_http canvass_source canvass_measured canvass_parallel canvass_profile canvass_proto
  canvass_tokenizer canvass_tracing canvass_worker_proto canvass_flags)
add_dependencies(canvass-worker canvass-grammar)
