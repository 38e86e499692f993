set(files index.html answers.js code.js dom.js editor.js icon.svg main.js plot.js style.css)
list(TRANSFORM files PREPEND web/)
embed_files(canvass-scheduler web_files.inc ${files})
target_sources(canvass-scheduler PRIVATE playground.cc)
