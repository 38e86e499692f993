set(CANVASS_DOWNLOADS ${PROJECT_BINARY_DIR}/downloads CACHE PATH
  "Where downloaded packages are kept. Put them there to build without a network")

# Sets `result` to the path of the file `name`, which pip downloads by `requirements` if it is
# missing. Its hash must be one of those in `requirements`.
function(download_pinned requirements name result)
  set(path ${CANVASS_DOWNLOADS}/${name})
  if(NOT EXISTS ${path})
    find_package(Python3 REQUIRED COMPONENTS Interpreter)
    execute_process(
      COMMAND ${Python3_EXECUTABLE} -m pip download --quiet --no-deps --requirement ${requirements}
              --dest ${CANVASS_DOWNLOADS}
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
  file(SHA256 ${path} hash)
  file(READ ${requirements} pin)
  if(NOT pin MATCHES "sha256:${hash}")
    message(FATAL_ERROR "${path} is not the pinned file; delete it")
  endif()
  set(${result} ${path} PARENT_SCOPE)
endfunction()
