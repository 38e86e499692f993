#!/usr/bin/env bash
# Builds the conda packages `canvass` and `canvass-scheduler` into a local channel.
set -euo pipefail

if [[ $# -ne 2 || ! $1 =~ ^(cpu|cuda)$ ]]; then
  echo "usage: $0 cpu|cuda CHANNEL_FOLDER" >&2
  exit 2
fi
device=$1
channel=$(realpath -m "$2")
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${CANVASS_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/canvass}
environment=$root/environment.yml
if [[ $device == cuda ]]; then
  environment=$root/environment-cuda.yml
  export CONDA_OVERRIDE_CUDA=${CONDA_OVERRIDE_CUDA:-13.0} # Building needs no driver.
fi

builder=$cache/rattler-build-0.63
if [[ ! -x $builder/bin/rattler-build ]]; then
  conda=$(type -P micromamba mamba conda | head -n 1) ||
    [[ -n $conda ]] || { echo "micromamba, mamba or conda must be on PATH" >&2 && exit 1; }
  "$conda" create --yes --quiet --prefix "$builder" --override-channels -c conda-forge \
    rattler-build=0.63
fi

# The packages are built against the versions that the tests run with.
mkdir -p "$channel"
{
  echo "device: [$device]"
  echo "c_stdlib: [sysroot]"
  echo "c_stdlib_version: ['2.34']"
  sed -En "s/^project\(Canvass VERSION ([0-9.]+).*/version: ['\1']/p" "$root/CMakeLists.txt"
  sed -En -e 's/ *#.*//; s/- gxx=/- cxx_compiler_version=/' \
    -e "s/^  - ([^=]+)=([^=]+)$/\1: ['\2']/p" \
    -e "s/^  - ([^=]+)=([^=]+)=(.+)$/\1: ['\2.* \3']/p" "$environment"
} >"$channel/variants.yaml"

CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} PATH=$builder/bin:$PATH rattler-build build \
  --experimental --recipe "$root/packaging/recipe.yaml" --variant-config "$channel/variants.yaml" \
  --channel conda-forge --output-dir "$channel" --no-build-id --package-format conda:3
