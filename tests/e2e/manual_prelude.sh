# shellcheck shell=bash
# What stands in for the reader when test_manual.py runs a page's commands.
set -euo pipefail

declare -A holders

# A reader would leave a server running in another terminal. Takes a name for its port, whose last
# holder is stopped, and what it logs once it is ready.
keep_running() {
  local port=$1 phrase=$2 log
  shift 2
  if [[ -v holders[$port] ]]; then kill "${holders[$port]}" && wait "${holders[$port]}"; fi
  log=$(mktemp)
  "$BIN/$1" "${@:2}" >"$log" 2>&1 &
  holders[$port]=$!
  until grep -q "$phrase" "$log"; do
    kill -0 $! || { cat "$log" >&2 && return 1; }
    sleep 0.05
  done
}

canvass-worker() { keep_running worker '^[0-9.]*:[0-9]*$' canvass-worker --ready-fd=1 "$@"; }
canvass-scheduler() { keep_running front '^[0-9.]*:[0-9]*$' canvass-scheduler --ready-fd=1 "$@"; }

canvass() {
  if [[ $1 == serve ]]; then
    keep_running front "serving gRPC on" canvass "$@"
  else
    command canvass "$@"
  fi
}

./dev() {
  case $* in
    "run serve"*) canvass "${@:2}" ;;
    *loadtest.scenarios*) "$ROOT/dev" "$@" --seconds=0.2 --requests=1 --steps=1 ;;
    *) "$ROOT/dev" "$@" ;;
  esac
}
