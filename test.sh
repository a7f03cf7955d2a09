#!/usr/bin/env bash
# Fetches the build tools, builds Varve and its tests for this machine, and runs them. Arguments go to ctest.
set -euo pipefail

# shellcheck source=scripts/build.sh
source "$(dirname -- "$(readlink -f -- "$0")")/scripts/build.sh"

build_for_this_machine test base test
ctest --preset test --parallel "$(nproc)" "$@"
