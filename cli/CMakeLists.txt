find_package(Iconv REQUIRED)

add_library(canvass_batch_files STATIC
  batch/csv.cc batch/csv_header.cc batch/output.cc batch/results.cc batch/rows.cc batch/text_file.cc)
target_link_libraries(canvass_batch_files PUBLIC absl::crc32c canvass_api PRIVATE Iconv::Iconv)

add_library(canvass_placement STATIC placement.cc)
target_link_libraries(canvass_placement PUBLIC canvass_gpus)

add_executable(canvass
  ask.cc batch/batch.cc capacity.cc child.cc client.cc generate.cc main.cc profile/plot.cc
  profile/profile.cc serve.cc supervisor.cc table.cc
  commands/ask.cc commands/batch.cc commands/capacity.cc commands/cluster_flags.cc
  commands/fetch.cc commands/generate.cc commands/profile.cc commands/serve.cc)
set_target_properties(canvass PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(canvass PRIVATE canvass_batch_files canvass_flags canvass_hub canvass_placement
  canvass_rpc)
