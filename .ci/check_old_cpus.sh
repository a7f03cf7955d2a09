#!/usr/bin/env bash
# Runs the ordinary program on emulated processors that lack newer instructions. None may end in a signal.
set -euo pipefail

# shellcheck source=scripts/tools.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../scripts/tools.sh"
cd "$varve_root"
varve=${1:-build/bin/varve}

source .ci/debian.sh
need_debian qemu-user

model=tests/fixtures/tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf

# Usage: expect PROCESSOR TEXT ARGUMENT...
expect() {
  local processor=$1 text=$2 output
  shift 2
  if ! output=$(timeout 300 qemu-x86_64 -cpu "$processor,check=off" "$varve" "$@" 2>&1) || [[ $output != *"$text"* ]]; then
    say "on $processor, varve $* failed or did not say \"$text\":"$'\n'"$output"
    exit 1
  fi
}

# Haswell has AVX2 but no AVX-512, and Nehalem has no AVX at all.
for processor in Haswell Nehalem; do
  expect "$processor" varve --version
  expect "$processor" "decode: 4 tokens" bench "$model" --device cpu --prompt 20 --generate 4
done
expect Haswell "(AVX2, " verify "$model" --device cpu --tokens 24
expect Nehalem "lacks AVX2" plan "$model" --device cpu
