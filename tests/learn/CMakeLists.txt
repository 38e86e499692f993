add_test_program(learn_tests SOURCES cascade_test.cc escalation_test.cc labels_test.cc placement_test.cc
  reply_store_test.cc rows_test.cc tables_test.cc thresholds_test.cc
  LIBRARIES canvass_learn canvass_placement)
target_compile_definitions(learn_tests PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
