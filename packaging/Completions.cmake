# Installs each program's completion scripts where the shells look for them.
function(install_completion program shell path)
  install(CODE "
    set(script \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share/${path}\")
    message(STATUS \"Installing: \${script}\")
    execute_process(COMMAND \"$<TARGET_FILE:${program}>\" --completion ${shell}
      OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE \"\${script}\" \"\${text}\")")
endfunction()

foreach(program canvass canvass-load canvass-scheduler canvass-worker)
  install_completion(${program} bash bash-completion/completions/${program})
  install_completion(${program} fish fish/vendor_completions.d/${program}.fish)
endforeach()
