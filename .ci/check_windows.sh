#!/usr/bin/env bash
# Cross-compiles the zip and some test programs, and runs them under Wine. Name suites to run those: text model
set -euo pipefail

# shellcheck source=scripts/tools.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../scripts/tools.sh"
cd "$varve_root"

read -ra suites <<<"${*:-platform engine server commands hip}"

# conda-forge has neither Wine nor GoogleTest's sources.
if ! command -v wine >/dev/null || [[ ! -d /usr/src/googletest ]]; then
  packages=(googletest wine wine64)
  if ((EUID != 0)); then
    say "this needs Debian's ${packages[*]}. Install them, then try again."
    exit 1
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
fi
use_tools base windows amd test

cmake --preset wine --log-level=WARNING -Wno-unused-cli
cmake --build build-wine --parallel "$(nproc)" --target zip hip_stub bcryptprimitives "${suites[@]/%/_test}"

# Wine takes the encoding of file names from the locale. It would offer to fetch Mono and Gecko.
export LC_ALL=C.UTF-8 WINEPREFIX=$varve_cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
export WINEPATH=Z:$varve_root/build-wine/wine-path
# Its services start now and stay, or they would hold a test's output open.
mkdir -p "$WINEPREFIX"
wineserver --persistent=600 || true
trap 'wineserver --kill' EXIT
timeout 300 wineboot >/dev/null 2>&1

ctest --test-dir build-wine --output-on-failure --no-tests=error --timeout 600 --parallel "$(nproc)" \
  -R "^(zip|$(IFS='|' && echo "${suites[*]}"))$"
