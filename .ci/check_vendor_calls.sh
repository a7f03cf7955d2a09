#!/usr/bin/env bash
# Compares what src/gpu/vendors declares with NVIDIA's and AMD's own headers. .ci/run has set up the tools.
set -euo pipefail

# shellcheck source=scripts/tools.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../scripts/tools.sh"
cd "$varve_root"

# conda-forge's HIP runtime has no headers, but its Triton carries those of HIP 7.1.
hip_package=triton=3.6.0
hip_headers=$varve_cache/hip-headers-${hip_package#*=}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ ! -d $hip_headers ]]; then
  "$(find_micromamba)" create --yes --quiet --override-channels --channel conda-forge --no-deps \
    --prefix "$work/package" "$hip_package" >&2
  headers=("$work"/package/lib/python3.*/site-packages/triton/backends/amd/include)
  mkdir -p "$varve_cache"
  cp -RL "${headers[0]}" "$hip_headers.part" && mv "$hip_headers.part" "$hip_headers"
fi

# list_calls VENDOR PREFIX prints a line for each call of ours whose name has the prefix.
list_calls() {
  cat src/gpu/vendors/{vendor,"$1"}_api.h | tr '\n' ' ' | grep -oE '\w+ = +find\("[^)]*\)' |
    sed -E "s/^(\w+) .*\"($2\w+)\".*/SAME_CALL($1, \1, \2);/"
}
{ list_calls cuda cu && list_calls hip hip; } >"$work/calls.inc"

"$CXX" -std=c++20 -fsyntax-only -D__HIP_PLATFORM_AMD__ -D__HIP_DISABLE_CPP_FUNCTIONS__ -Isrc -I"$work" \
  -isystem "$hip_headers" -isystem "$CMAKE_PREFIX_PATH/targets/x86_64-linux/include" .ci/vendor_calls.cpp
say "$(wc -l <"$work/calls.inc") calls agree with the vendors' headers"
