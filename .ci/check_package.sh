#!/usr/bin/env bash
# Checks an archive as a user would get it: the one named, or else one made of build/, which must stay small.
set -euo pipefail

# shellcheck source=scripts/tools.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../scripts/tools.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
use_tools base

if (($# == 0)); then cpack --config "$varve_root/build/CPackConfig.cmake" -B "$scratch" >/dev/null; fi
folder="$scratch/moved here"
mkdir "$folder"
tar --extract --file "${1:-$(echo "$scratch"/varve-*.tar.xz)}" --directory "$folder" --strip-components 1
cd "$varve_root"
for file in LICENSE NOTICE docs/deploying.md examples/varve.service; do cmp "$file" "$folder/$file"; done
if ldd "$folder/bin/varve" | grep -F "$CMAKE_PREFIX_PATH"; then
  say "the package loads those libraries from the build tools."
  exit 1
fi

# With this machine's glibc, and with the compiler's copy of 2.28.
generates() {
  local output model=tests/fixtures/tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf
  output=$(env -i HOME="$scratch" "$@" bench "$model" --device cpu --prompt 20 --generate 4 2>&1) &&
    [[ $output == *"decode: 4 tokens"* ]] && return
  say "$* did not generate:"$'\n'"$output"
  return 1
}
old_glibc=$CMAKE_PREFIX_PATH/x86_64-conda-linux-gnu/sysroot/lib64
generates "$folder/bin/varve"
generates "$old_glibc/ld-2.28.so" --inhibit-cache --library-path "$old_glibc" "$folder/bin/varve"

megabytes=$(du --summarize --block-size=MB "$folder" | cut -d M -f 1)
say "the package has $megabytes MB."
if (($# == 0 && megabytes >= 40)); then
  say "it must stay under 40."
  exit 1
fi
