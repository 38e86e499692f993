#!/usr/bin/env bash
# Packs the portable build and the check's code into a bundle. `./dev gpu-check` calls it.
set -euo pipefail

bundle=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

# The tree is laid out as a checkout is, so that the same code finds the programs in either.
cmake --install build-portable --strip --prefix "$tree/build" >/dev/null
rm "$tree/build/bin/canvass-tune"
cp --parents loadtest/{__init__,checkpoints,shapes}.py loadtest/gpu/*.py \
  tests/__init__.py tests/support/{__init__,processes}.py "$tree"
mkdir -p "$bundle"
tar -C "$tree" -c . | xz --x86 --lzma2=preset=3 -T0 >"$bundle/programs.tar.xz"
cp loadtest/gpu/run "$bundle"

mebibytes=$(du -cm --apparent-size "$bundle"/{programs.tar.xz,run} | tail -n 1 | cut -f 1)
echo "staged $mebibytes MiB in $bundle; start it with \`$bundle/run RESULTS_FOLDER\`" >&2
if ((mebibytes > 45)); then
  echo "a bundle may take at most 45 MiB" >&2
  exit 1
fi
