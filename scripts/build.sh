# shellcheck shell=bash
# What start.sh and test.sh share: finding the graphics card, and building for it.

# shellcheck source=scripts/tools.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/tools.sh"

pci_devices=/sys/bus/pci/devices

has_graphics_from() {
  local device
  for device in "$pci_devices"/*; do
    [[ -r $device/vendor && $(<"$device/vendor") == "$1" && $(<"$device/class") == 0x03* ]] && return
  done
  return 1
}

# Prints the architectures to compile kernels for, such as "sm_86;sm_120", and says why if a card is left out.
# nvidia-smi comes with the driver, so this needs no SDK.
gpu_architectures() {
  local cards capability driver found=()
  cards=$(nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader 2>/dev/null | sort -u) || cards=
  while IFS=', ' read -r capability driver; do
    [[ $capability =~ ^[0-9]+\.[0-9]$ ]] || continue
    if ((${capability%.*} < 8)); then
      say "leaving out an NVIDIA card of compute capability $capability: Varve needs 8.0 (RTX 30) or later."
    elif ((${driver%%.*} < 580)); then
      say "leaving out an NVIDIA card: its driver is version $driver. Update it to 580 or later."
    else
      found+=("sm_${capability/./}")
    fi
  done <<<"$cards"
  if ((${#found[@]} > 0)); then
    (IFS=';' && echo "${found[*]}")
  elif [[ $cards != *,* ]] && has_graphics_from 0x10de; then
    say "building for the CPU: there is an NVIDIA card, but nvidia-smi does not answer. Install driver 580 or later."
  elif has_graphics_from 0x1002; then
    say "building for the CPU: there is a Radeon, but Varve has no driver for it yet."
  fi
}

# build_for_this_machine PRESET GROUP... builds in build/, which it configures again only if something has changed.
build_for_this_machine() {
  local preset=$1 architectures wanted stamp=$varve_root/build/.configured
  architectures=$(gpu_architectures)
  use_tools "${@:2}" ${architectures:+nvidia} || return
  cd "$varve_root" || return
  wanted="$varve_root $preset $architectures $(cat CMakePresets.json dependencies.txt | digest)"
  if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
    say "configuring for ${architectures:-the CPU}"
    rm -f "$stamp" build/CMakeCache.txt
    cmake --preset "$preset" --log-level=WARNING -DVARVE_GPU_ARCHS="$architectures" >/dev/null || return
    echo "$wanted" >"$stamp"
  fi
  cmake --build build --parallel "$(nproc)"
}
