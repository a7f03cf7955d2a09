# shellcheck shell=bash
# What start.sh and test.sh share: finding the graphics card, and building for it.

# shellcheck source=scripts/tools.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/tools.sh"

pci_devices=/sys/bus/pci/devices
amd_nodes=/sys/class/kfd/kfd/topology/nodes

has_graphics_from() {
  local device
  for device in "$pci_devices"/*; do
    [[ -r $device/vendor && $(<"$device/vendor") == "$1" && $(<"$device/class") == 0x03* ]] && return
  done
  return 1
}

# These two print an architecture for each card, and say why if one is left out. They need drivers, but no SDK.
nvidia_architectures() {
  local cards capability driver
  cards=$(nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader 2>/dev/null | sort -u) || cards=
  while IFS=', ' read -r capability driver; do
    [[ $capability =~ ^[0-9]+\.[0-9]$ ]] || continue
    if ((${capability%.*} < 8)); then
      say "leaving out an NVIDIA card of compute capability $capability: Varve needs 8.0 (RTX 30) or later."
    elif ((${driver%%.*} < 580)); then
      say "leaving out an NVIDIA card: its driver is version $driver. Update it to 580 or later."
    else
      echo "sm_${capability/./}"
    fi
  done <<<"$cards"
  if [[ $cards != *,* ]] && has_graphics_from 0x10de; then
    say "leaving out an NVIDIA card: nvidia-smi does not answer. Install driver 580 or later."
  fi
}

amd_architectures() {
  local version name known=
  while read -r _ version; do
    known=yes
    printf -v name 'gfx%d%x%x' $((version / 10000)) $((version / 100 % 100)) $((version % 100))
    case $name in
      gfx110[012] | gfx120[01]) echo "$name" ;;
      *) say "leaving out AMD's $name: Varve needs a Radeon RX 7000 or 9000, or another card of their kind." ;;
    esac
  done < <(grep -hs '^gfx_target_version [1-9]' "$amd_nodes"/*/properties)
  if [[ -z $known ]] && has_graphics_from 0x1002; then
    say "leaving out a Radeon: the amdgpu driver does not offer it for computing. Update Linux, or install ROCm's driver."
  fi
}

# Prints the architectures to compile kernels for, such as "gfx1100;sm_86".
gpu_architectures() {
  local found
  found=$({ nvidia_architectures && amd_architectures; } | sort -u)
  echo "${found//$'\n'/;}"
}

# The first build fetches libraries with cargo and npm, which read the user's mirrors themselves.
go_offline_if_cut_off() {
  local cargo_settings=("${CARGO_HOME:-$HOME/.cargo}"/config{.toml,}) registry mirror
  registry=$(npm config get registry 2>/dev/null) || registry=
  if out_of_reach "$registry" ~/.npmrc; then export NPM_CONFIG_OFFLINE=true; fi
  # Of several, which one is in use would take a reader of TOML to tell.
  mirror=$(grep -hs '^[[:space:]]*registry[[:space:]]*=' "${cargo_settings[@]}" | grep -oE "https?://[^\"']+") || true
  if [[ $mirror != *$'\n'* ]] && out_of_reach "$mirror" "${cargo_settings[@]}"; then export CARGO_NET_OFFLINE=true; fi
}

# build_for_this_machine PRESET GROUP... builds in build/, which it configures again only if something has changed.
build_for_this_machine() {
  local preset=$1 architectures groups=("${@:2}") wanted stamp=$varve_root/build/.configured
  architectures=$(gpu_architectures)
  if [[ $architectures == *sm_* ]]; then groups+=(nvidia); fi
  if [[ $architectures == *gfx* ]]; then groups+=(amd); fi
  use_tools "${groups[@]}" || return
  cd "$varve_root" || return
  wanted="$varve_root $preset $architectures $(cat CMakePresets.json dependencies.txt | digest)"
  if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
    say "configuring for ${architectures:-the CPU}"
    rm -f "$stamp" build/CMakeCache.txt
    cmake --preset "$preset" --log-level=WARNING -DVARVE_GPU_ARCHS="$architectures" >/dev/null || return
    echo "$wanted" >"$stamp"
  fi
  if [[ ! -x build/bin/varve ]]; then go_offline_if_cut_off; fi
  cmake --build build --parallel "$(nproc)"
}
