add_library(canvass_case_flags STATIC commands/input_flags.cc outputs.cc tune/options.cc)
target_link_libraries(canvass_case_flags PUBLIC canvass_cases canvass_flags)
target_compile_options(canvass_case_flags PRIVATE -O0)

add_executable(canvass-tune tune/main.cc ../learn/tune/objective.cc ../learn/tune/trainer.cc ../learn/tune/tune.cc)
target_link_libraries(canvass-tune PRIVATE canvass_case_flags canvass_source canvass_tuning)

add_executable(canvass
  main.cc plot.cc table.cc
  commands/ask.cc commands/batch.cc commands/capacity.cc commands/cluster_flags.cc commands/fetch.cc
  commands/generate.cc commands/labelled.cc commands/models.cc commands/profile.cc
  commands/serve.cc commands/tune.cc)
set_target_properties(canvass PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(canvass PRIVATE canvass_case_flags canvass_learn canvass_source)
embed_files(canvass recommended_models.inc commands/models.json)
