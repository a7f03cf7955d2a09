#!/usr/bin/env bash
# Builds the archive for Linux in build-release, with kernels for the architectures named, or else for all.
set -euo pipefail

# shellcheck source=scripts/package.sh
source "$(dirname -- "$(readlink -f -- "$0")")/package.sh"

configure_for_cards archive base "$@"
rm -f build-release/varve-*.tar.xz*
build_preset archive
say "built $(echo "$varve_root"/build-release/varve-*.tar.xz)"
