add_executable(canvass ask.cc child.cc main.cc supervisor.cc table.cc)
target_link_libraries(canvass PRIVATE canvass_api canvass_rpc CLI11::CLI11)
