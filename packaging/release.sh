#!/usr/bin/env bash
# Builds all that a release is made of into one folder. It publishes nothing.
set -euo pipefail

if [[ $# -lt 1 || $1 == -* ]]; then
  echo "usage: $0 FOLDER [wheels|packages|images|chart]..." >&2
  exit 2
fi
out=$(realpath -m "$1")
parts=("${@:2}")
[[ ${#parts[@]} -gt 0 ]] || parts=(wheels packages images chart)
cd "$(dirname "$0")/.."
version=$(sed -En 's/^project\(Canvass VERSION ([0-9.]+).*/\1/p' CMakeLists.txt)

fail() { echo "release: $*" >&2 && exit 1; }

# The builds take long, so everything is checked first.
grep -qx "version = \"$version\"" python/pyproject.toml || fail "python/pyproject.toml is not at version $version"
for field in "version: $version" "appVersion: \"\?$version\"\?"; do
  grep -qx "$field" deploy/helm/canvass/Chart.yaml || fail "Chart.yaml is not at version $version"
done
declare -A tools=([wheels]=nvcc [packages]=bash [images]=docker [chart]=helm)
for part in "${parts[@]}"; do
  [[ -v tools[$part] ]] || fail "there is no part called $part"
  type -P "${tools[$part]}" >/dev/null || fail "building the $part needs ${tools[$part]} on PATH"
done

wheels() { ./dev wheels "$out/wheels"; }

packages() { for device in cpu cuda; do packaging/build.sh $device "$out/channel-$device"; done; }

images() {
  local tags=("canvass-scheduler:$version" "canvass:$version" "canvass:$version-cuda")
  docker build -f deploy/images/Dockerfile --target scheduler -t "${tags[0]}" .
  docker build -f deploy/images/Dockerfile -t "${tags[1]}" .
  docker build -f deploy/images/Dockerfile --build-arg DEVICE=cuda -t "${tags[2]}" .
  docker save -o "$out/canvass-images-$version.tar" "${tags[@]}"
}

chart() { helm package deploy/helm/canvass --destination "$out"; }

mkdir -p "$out"
for part in "${parts[@]}"; do "$part"; done
cd "$out"
find . -type f \( -name '*.whl' -o -name '*.conda' -o -name '*.tar' -o -name '*.tgz' \) \
  -exec sha256sum {} + >SHA256SUMS
