# shellcheck shell=bash
# Source this in bash, then call `use_tools GROUP...` with groups from dependencies.txt.

varve_root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
varve_cache=${XDG_CACHE_HOME:-$HOME/.cache}/varve

# The release holds the program from conda-forge's package of the same version, and this is that program's checksum.
micromamba_url=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

say() { printf 'varve: %s\n' "$*" >&2; }

digest() { sha256sum | cut -d ' ' -f 1; }

download() {
  if command -v curl >/dev/null; then
    curl --fail --location --silent --show-error --connect-timeout 20 --output "$2" "$1"
  else
    wget --no-verbose --timeout 20 --tries 1 --output-document "$2" "$1"
  fi
}

# Prints the path of a micromamba, fetching one if there is none on the PATH.
find_micromamba() {
  type -P micromamba && return
  local program=$varve_root/.deps/micromamba
  if [[ ! -x $program ]]; then
    say "fetching $micromamba_url"
    mkdir -p "$varve_root/.deps"
    if ! download "$micromamba_url" "$program.part" || [[ $(digest <"$program.part") != "$micromamba_sha256" ]]; then
      rm -f "$program.part"
      say "could not fetch micromamba with the checksum $micromamba_sha256. Try again, or put micromamba on the PATH."
      return 1
    fi
    chmod +x "$program.part" && mv "$program.part" "$program"
  fi
  echo "$program"
}

# Prints the packages of the given groups.
packages_of() {
  local group package
  while read -r group package; do
    if [[ -n $group && " $* " == *" $group "* ]]; then echo "${package%$'\r'}"; fi
  done < <(cat "$varve_root/dependencies.txt" "$varve_root/cmake/windows/dependencies.txt")
}

# The compilers do not work from a path with a space in it, so such a checkout keeps them in the user's cache.
tools_folder() {
  if [[ $varve_root != *[[:space:]]* ]]; then
    echo "$varve_root/.deps/env"
  elif [[ $varve_cache != *[[:space:]]* ]]; then
    echo "$varve_cache/env"
  else
    say "the compilers need a path without spaces. Move the checkout, or set XDG_CACHE_HOME to such a path."
    return 1
  fi
}

all_installed() {
  local package records
  for package in "${@:2}"; do
    records=("$1/conda-meta/${package/=/-}"-*.json)
    [[ -e ${records[0]} ]] || return
  done
}

# install_packages FOLDER PACKAGE...
install_packages() {
  local tools=$1 micromamba action=create
  # Packages have their folder written into them, so a checkout that has moved needs them again.
  if [[ -f $tools/.location && ! $(<"$tools/.location") -ef $tools ]]; then rm -rf "$tools"; fi
  all_installed "$@" && return
  micromamba=$(find_micromamba) || return
  if [[ -d $tools/conda-meta ]]; then action=install; fi
  say "installing build tools into $tools"
  if ! "$micromamba" "$action" --yes --quiet --override-channels --channel conda-forge --prefix "$@" >&2; then
    say "could not install the build tools. Check the network and the free disk space, then try again."
    return 1
  fi
  echo "$tools" >"$tools/.location"
}

# Installs what is missing of the given groups, and points the PATH, CMake and ccache at them.
use_tools() {
  if [[ $(uname -sm) != "Linux x86_64" ]]; then
    say "this build needs Linux on x86-64, and this is $(uname -sm)."
    return 1
  fi
  local tools packages
  tools=$(tools_folder) || return
  mapfile -t packages < <(packages_of "$@")
  install_packages "$tools" "${packages[@]}" || return

  export PATH=$tools/bin:$PATH CMAKE_PREFIX_PATH=$tools CXX=$tools/bin/x86_64-conda-linux-gnu-g++
  # With no path or date in its keys, one cache serves every checkout.
  CCACHE_COMPILERCHECK=string:$(grep -E 'gxx|sysroot|nvcc|clangxx' "$varve_root/dependencies.txt" | digest)
  export CCACHE_COMPILERCHECK CCACHE_DIR=$varve_cache/ccache CCACHE_BASEDIR=$varve_root CCACHE_NOHASHDIR=1
}
