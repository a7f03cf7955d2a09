# shellcheck shell=bash
# What release.sh and windows.sh share: building for other machines' cards.

# shellcheck source=scripts/tools.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/tools.sh"

# configure_for_cards PRESET "GROUP..." [ARCHITECTURE...] takes every supported card if none is named.
configure_for_cards() {
  local architectures=${*:3} groups
  architectures=${architectures:-sm_80 sm_86 sm_89 sm_90 sm_120 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201}
  read -ra groups <<<"$2"
  if [[ $architectures == *sm_* ]]; then groups+=(nvidia); fi
  if [[ $architectures == *gfx* ]]; then groups+=(amd); fi
  use_tools "${groups[@]}" || return
  cd "$varve_root" || return
  cmake --preset "$1" --log-level=WARNING -Wno-unused-cli -DVARVE_GPU_ARCHS="${architectures// /;}" >/dev/null
}

# build_preset PRESET [OPTION...] takes every core, unless CMake's own variable says otherwise.
build_preset() {
  CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)} cmake --build --preset "$@"
}
