add_executable(canvass-worker ../main.cc batcher.cc serve.cc)
target_link_libraries(canvass-worker PRIVATE
  canvass_engine canvass_hub canvass_models canvass_rpc canvass_worker_proto CLI11::CLI11)
