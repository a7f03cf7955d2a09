#!/usr/bin/env bash
# Cross-compiles build-windows/varve-windows.zip, with kernels for the architectures named, or else for all.
set -euo pipefail

# shellcheck source=scripts/tools.sh
source "$(dirname -- "$(readlink -f -- "$0")")/tools.sh"
cd "$varve_root"

architectures=${*:-sm_80 sm_86 sm_89 sm_90 sm_120 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201}
groups=(base windows)
if [[ $architectures == *sm_* ]]; then groups+=(nvidia); fi
if [[ $architectures == *gfx* ]]; then groups+=(amd); fi
use_tools "${groups[@]}"

cmake --preset windows --log-level=WARNING -Wno-unused-cli -DVARVE_GPU_ARCHS="${architectures// /;}" >/dev/null
cmake --build --preset windows --parallel "$(nproc)"
say "built $varve_root/build-windows/varve-windows.zip"
