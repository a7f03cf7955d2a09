#!/usr/bin/env bash
# Cross-compiles build-windows/varve-windows.zip, with kernels for the architectures named, or else for all.
set -euo pipefail

# shellcheck source=scripts/package.sh
source "$(dirname -- "$(readlink -f -- "$0")")/package.sh"

configure_for_cards windows "base windows" "$@"
build_preset windows
say "built $varve_root/build-windows/varve-windows.zip"
