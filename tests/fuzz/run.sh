#!/usr/bin/env bash
# Fuzzes one reader with libFuzzer, under a memory cap. `./dev fuzz` runs this in the environment.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ $# -lt 1 || ! -e tests/fuzz/$1.cc ]]; then
  echo "usage: ./dev fuzz request|schema|table [SECONDS]" >&2
  exit 2
fi
work=build/fuzz/$1
mkdir -p "$work/corpus"
sources=(common/base/json.cc)
case $1 in
  request) sources+=(scheduler/api/*.cc scheduler/prompt/content.cc) ;;
  schema) sources+=(worker/grammar/{keywords,scalars,schema,schema_document,shapes}.cc) ;;
  table) sources+=(learn/cases/{columns,csv,csv_header,names,rows,text_file}.cc learn/batch/results.cc) ;;
esac
printf '#include "%s"\n' "${sources[@]}" "tests/fuzz/$1.cc" >"$work/all.cc"

# The other libraries come from the ordinary build, without instrumentation.
mapfile -t libraries < <(find build -name 'libcanvass_*.a')
read -ra packages < <(pkg-config --libs grpc++ protobuf libpcre2-8 libutf8proc libcrypto absl_crc32c)
clang++-22 -std=c++20 -O1 -gline-tables-only -DNDEBUG -D_GLIBCXX_ASSERTIONS \
  -fsanitize=fuzzer,undefined -fno-sanitize=vptr -fno-sanitize-recover=all \
  -I. -Ibuild/proto -isystem "$CONDA_PREFIX/include" "$work/all.cc" -o "$work/fuzzer" \
  -Wl,--start-group "${libraries[@]}" -Wl,--end-group "${packages[@]}" -liconv \
  -Wl,--allow-multiple-definition -Wl,-rpath,"$CONDA_PREFIX/lib"
"$work/fuzzer" -max_total_time="${2:-600}" -rss_limit_mb=512 -timeout=2 -max_len=16384 \
  -close_fd_mask=2 -dict=tests/fuzz/words.dict -artifact_prefix="$work/" "$work/corpus" examples
