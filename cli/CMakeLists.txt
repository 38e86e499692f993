find_package(Iconv REQUIRED)

add_library(canvass_batch_files STATIC
  batch/columns.cc batch/csv.cc batch/csv_header.cc batch/names.cc batch/questions_file.cc
  batch/results.cc batch/rows.cc batch/text_file.cc labelled/cases.cc labelled/labels.cc
  labelled/problems.cc labelled/reply_store.cc)
set_target_properties(canvass_batch_files PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(canvass_batch_files PUBLIC absl::crc32c canvass_api PRIVATE Iconv::Iconv)

add_library(canvass_fitting STATIC
  calibrate/fit.cc calibrate/minimize.cc calibrate/thresholds.cc eval/scores.cc)
target_link_libraries(canvass_fitting PUBLIC canvass_calibration)
target_compile_options(canvass_fitting PRIVATE -fopenmp-simd)

add_library(canvass_case_flags STATIC commands/input_flags.cc outputs.cc tune/options.cc)
target_link_libraries(canvass_case_flags PUBLIC canvass_batch_files canvass_flags)
target_compile_options(canvass_case_flags PRIVATE -O0)

add_executable(canvass-tune tune/main.cc tune/objective.cc tune/trainer.cc)
target_link_libraries(canvass-tune PRIVATE canvass_case_flags canvass_hub canvass_tuning)

add_library(canvass_placement STATIC placement.cc)
target_link_libraries(canvass_placement PUBLIC canvass_gpus)

add_executable(canvass
  ask.cc batch/batch.cc capacity.cc child.cc client.cc generate.cc main.cc profile/plot.cc
  profile/profile.cc serve.cc supervisor.cc table.cc
  commands/ask.cc commands/batch.cc commands/capacity.cc commands/cluster_flags.cc
  commands/fetch.cc commands/generate.cc commands/profile.cc commands/serve.cc
  batch/asking.cc batch/output.cc calibrate/calibrate.cc commands/labelled.cc commands/tune.cc
  eval/eval.cc eval/evaluation.cc eval/html_report.cc eval/report.cc
  labelled/http_client.cc labelled/readings.cc)
set_target_properties(canvass PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(canvass PRIVATE canvass_case_flags canvass_checkpoint canvass_dispatch canvass_fitting canvass_hub
  canvass_placement canvass_rpc)
