add_executable(canvass-load driver.cc main.cc report.cc workload.cc)
target_link_libraries(canvass-load PRIVATE canvass_api canvass_rpc canvass_flags)
