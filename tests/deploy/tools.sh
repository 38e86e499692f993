#!/usr/bin/env bash
# Installs the programs that the deployment, client and playground tests run, and prints the folder
# to add to PATH. A test whose program is missing skips, and says so.
#
#   PATH=$PATH:$(tests/deploy/tools.sh) ./dev test
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${CANVASS_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/canvass}
prefix=$cache/tools-$(sha256sum <"$here/tools.yml" | cut -c1-12)

# conda-forge has no Chromium, and no gRPC libraries for Go or Java.
debian_packages=(
  chromium-headless-shell fonts-dejavu-core
  protobuf-compiler
  golang-go golang-google-grpc-dev golang-github-golang-protobuf-1-5-dev protoc-gen-go
  protoc-gen-go-grpc
  default-jdk-headless protobuf-compiler-grpc-java-plugin libgrpc-java libprotobuf-java
  libnetty-java libguava-java libperfmark-java libgeronimo-annotation-1.3-spec-java
)

apt_get() { apt-get -qq "$@" || { apt-get -qq update && apt-get -qq "$@"; }; }

install_from_conda() {
  rm -rf "$prefix"
  "$(type -P micromamba mamba conda | head -n 1)" env create --yes --quiet \
    --prefix "$prefix/env" --file "$here/tools.yml"
  # Only these go on PATH: the environment also has its own openssl, tput and the like.
  mkdir "$prefix/bin"
  for program in helm kubectl kube-apiserver kube-controller-manager etcd bwrap docker-compose \
    shellcheck fish; do
    ln -s "$prefix/env/bin/$program" "$prefix/bin/"
  done
}

# conda-forge's Prometheus has no promtool. Debian's is unpacked, since installing it starts it.
unpack_prometheus() (
  mkdir -p "$prefix/debian" && cd "$prefix/debian"
  apt_get download prometheus
  apt-get -qq download promtool 2>/dev/null || true # A package of its own from Debian 13 on.
  for package in ./*.deb; do dpkg -x "$package" . && rm "$package"; done
  ln -s "$PWD/usr/bin/prometheus" "$PWD/usr/bin/promtool" "$prefix/bin/"
)

install_from_debian() {
  dpkg -s "${debian_packages[@]}" &>/dev/null && return
  if [[ $EUID -ne 0 ]]; then
    echo "For the browser, Go and Java tests: sudo apt-get install ${debian_packages[*]}"
    return
  fi
  DEBIAN_FRONTEND=noninteractive apt_get install --yes --no-install-recommends \
    "${debian_packages[@]}" >/dev/null
}

{
  if [[ ! -e $prefix/.complete ]]; then
    install_from_conda
    if command -v apt-get >/dev/null; then unpack_prometheus; fi
    touch "$prefix/.complete"
  fi
  if command -v apt-get >/dev/null; then install_from_debian; fi
} >&2
echo "$prefix/bin"
