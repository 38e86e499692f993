# Each file becomes a string literal when CMake runs, which it does again if one changes.
set(literals "")
foreach(name index.html answers.js code.js dom.js editor.js icon.svg main.js plot.js style.css)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS web/${name})
  file(READ web/${name} text)
  string(APPEND literals "{\"${name}\", R\"web_file(${text})web_file\"},\n")
endforeach()
file(CONFIGURE OUTPUT web_files.inc CONTENT "@literals@" @ONLY)

target_sources(canvass-scheduler PRIVATE playground.cc)
target_include_directories(canvass-scheduler PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/..)
