#!/usr/bin/env bash
# Packs the portable build as the wheel canvass-server, and builds canvass-client, into a folder.
# `./dev wheels` calls it.
set -euo pipefail

out=$(realpath -m "$1")
cd "$(dirname "$0")/.."
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
version=$(build-portable/bin/canvass --version | grep -o '[0-9][0-9.]*' | head -n 1)

# The programs look for `torch` and `nvidia` beside their prefix, which is where pip puts those.
prefix=$tree/canvass_server
cmake --install build-portable --strip --prefix "$prefix" >/dev/null
rm -f "$prefix"/bin/{gpu_tests,engine-bench} "$prefix"/lib/libgtest*
cp packaging/launcher.py "$prefix/__init__.py"
glibc=$(objdump -p "$prefix"/bin/* "$prefix"/lib/*.so* | grep -o 'GLIBC_2\.[0-9]*' | sort -V | tail -n 1)

info=$tree/canvass_server-$version.dist-info
mkdir "$info"
cat >"$info/METADATA" <<METADATA
Metadata-Version: 2.4
Name: canvass-server
Version: $version
Summary: Answers typed questions about a text with probabilities from a language model.
Requires-Python: >=3.10
Requires-Dist: certifi
Requires-Dist: $(grep '^torch' loadtest/gpu/requirements.txt)
METADATA
cat >"$info/WHEEL" <<WHEEL
Wheel-Version: 1.0
Root-Is-Purelib: false
Tag: py3-none-manylinux_2_${glibc#*.}_$(uname -m)
WHEEL
{
  echo '[console_scripts]'
  printf '%s = canvass_server:main\n' canvass canvass-{load,scheduler,worker}
} >"$info/entry_points.txt"

mkdir -p "$out"
python -m wheel pack --dest-dir "$out" "$tree"
python -m pip wheel --quiet --no-deps --wheel-dir "$out" ./python
chmod a+r "$out"/canvass_*.whl
