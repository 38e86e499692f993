add_test_program(batch_tests SOURCES placement_test.cc rows_test.cc
  LIBRARIES canvass_batch_files canvass_placement)
