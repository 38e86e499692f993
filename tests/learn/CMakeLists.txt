add_test_program(learn_tests SOURCES escalation_test.cc labels_test.cc placement_test.cc reply_store_test.cc
  rows_test.cc tables_test.cc thresholds_test.cc
  LIBRARIES canvass_fitting canvass_cases canvass_placement)
target_compile_definitions(learn_tests PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
