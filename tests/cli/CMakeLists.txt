add_test_program(batch_tests SOURCES labels_test.cc placement_test.cc reply_store_test.cc
  rows_test.cc tables_test.cc
  LIBRARIES canvass_batch_files canvass_placement)
target_compile_definitions(batch_tests PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
