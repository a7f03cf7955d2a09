#!/usr/bin/env bash
# Cross-compiles the zip and some test programs, and runs them under Wine. Name suites to run those: text model
set -euo pipefail

# shellcheck source=scripts/package.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../scripts/package.sh"
cd "$varve_root"

read -ra suites <<<"${*:-platform engine server serving commands config load self_check hip}"

source .ci/debian.sh
need_debian googletest wine wine64

configure_for_cards wine "base windows test"
build_preset windows --target zip hip_stub bcryptprimitives "${suites[@]/%/_test}"

# Wine takes the encoding of file names from the locale. It would offer to fetch Mono and Gecko.
export LC_ALL=C.UTF-8 WINEPREFIX=$varve_cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
export WINEPATH=Z:$varve_root/build-windows/wine-path
# Its services start now and stay, or they would hold a test's output open.
mkdir -p "$WINEPREFIX"
wineserver --persistent=600 || true
trap 'wineserver --kill' EXIT
timeout 300 wineboot >/dev/null 2>&1

ctest --test-dir build-windows --output-on-failure --no-tests=error --timeout 600 --parallel "$(nproc)" \
  -R "^(zip|$(IFS='|' && echo "${suites[*]}"))$"
