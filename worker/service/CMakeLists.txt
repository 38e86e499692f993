add_executable(canvass-worker
  ../main.cc ../profile/sampler.cc ../profile/store.cc batcher.cc direct_server.cc metrics.cc
 serve.cc service.cc)
target_link_libraries(canvass-worker PRIVATE
  canvass_engine canvass_http canvass_hub canvass_models canvass_profile canvass_worker_proto
  CLI11::CLI11)
