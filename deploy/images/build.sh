#!/usr/bin/env bash
# The build steps of the images. It needs micromamba, and no container engine.
#
#   build.sh packages cpu|cuda CHANNEL    compile the conda packages into a folder
#   build.sh install PACKAGE CHANNEL DIR  install canvass or canvass-scheduler, with only what runs
set -euo pipefail

install() {
  local package=$1 channel=$2 prefix=$3
  # The CUDA libraries refuse to install on a machine with no driver, unless told of one.
  if compgen -G "$channel/*/canvass-*-cuda_*.conda" >/dev/null; then
    export CONDA_OVERRIDE_CUDA=13.0
  fi
  micromamba create --yes --quiet --always-copy --prefix "$prefix" --override-channels \
    -c "$(realpath "$channel")" -c conda-forge "$package"
  rm -rf "${prefix:?}"/{include,man,share/{doc,info,man},lib/{cmake,pkgconfig}}
  find "$prefix" -name '*.a' -delete
  "$prefix/bin/canvass-scheduler" --version
  if [[ $package == canvass ]]; then "$prefix/bin/canvass-worker" --version; fi
}

case "${1:-} $#" in
  "packages 3") "$(dirname "$0")/../../packaging/build.sh" "$2" "$3" ;;
  "install 4") install "$2" "$3" "$4" ;;
  *) sed -n 's/^#   /usage: /p' "$0" >&2 && exit 2 ;;
esac
