#!/usr/bin/env bash
# Checks that `cmake --install` gives a small folder that still runs after a move, with nothing from the build tools.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cmake --install build --prefix "$scratch/installed" >/dev/null
mv "$scratch/installed" "$scratch/moved here"
program="$scratch/moved here/bin/varve"

cmp LICENSE "$scratch/moved here/LICENSE"
cmp NOTICE "$scratch/moved here/NOTICE"
env -i HOME="$scratch" "$program" --help >/dev/null
if ldd "$program" | grep -F "$CMAKE_PREFIX_PATH"; then
  echo "The package loads those libraries from the build tools." >&2
  exit 1
fi
megabytes=$(du --summarize --block-size=MB "$scratch/moved here" | cut -d M -f 1)
echo "The package has $megabytes MB, and must stay under 40."
((megabytes < 40))
