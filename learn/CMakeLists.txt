find_package(Iconv REQUIRED)
find_library(LBFGS_LIBRARY lbfgs REQUIRED)

add_library(canvass_cases STATIC
  batch/results.cc cases/cases.cc cases/columns.cc cases/csv.cc cases/csv_header.cc cases/labels.cc
  cases/names.cc cases/problems.cc cases/questions_file.cc cases/rows.cc cases/text_file.cc
  replies/reply_store.cc)
target_link_libraries(canvass_cases PUBLIC absl::crc32c canvass_api canvass_calibration PRIVATE Iconv::Iconv)

add_library(canvass_fitting STATIC
  calibrate/escalation.cc calibrate/fit.cc calibrate/minimize.cc calibrate/thresholds.cc eval/scores.cc)
target_link_libraries(canvass_fitting PUBLIC canvass_calibration PRIVATE ${LBFGS_LIBRARY})
target_compile_options(canvass_fitting PRIVATE -fopenmp-simd)

add_library(canvass_learn STATIC
  batch/batch.cc batch/output.cc calibrate/anchors.cc calibrate/calibrate.cc
  calibrate/cascade.cc calibrate/distill.cc calibrate/fit_inputs.cc calibrate/set_file.cc
  eval/actions.cc eval/comparison.cc eval/eval.cc eval/evaluation.cc
  eval/html_report.cc eval/report.cc replies/http_client.cc replies/readings.cc)
target_link_libraries(canvass_learn PUBLIC canvass_cases canvass_client canvass_fitting canvass_hub)
set_target_properties(canvass_cases canvass_learn PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
