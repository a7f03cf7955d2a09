# shellcheck shell=bash
# Source this in bash, then call `use_tools GROUP...` with groups from dependencies.txt.

varve_root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
varve_cache=${XDG_CACHE_HOME:-$HOME/.cache}/varve

# The release holds the program from conda-forge's package of the same version, and this is that program's checksum.
micromamba_version=2.9.0-0
micromamba_url=https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_version/micromamba-linux-64
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

conda_settings=("${MAMBARC:-}" "${CONDARC:-}" ~/.mambarc ~/.condarc ~/.conda/.condarc ~/.config/conda/.condarc /etc/conda/.condarc)
other_routes="Name a mirror of conda-forge in ~/.condarc (see docs/install.md), or a proxy in HTTPS_PROXY"

say() { printf 'varve: %s\n' "$*" >&2; }

digest() { sha256sum | cut -d ' ' -f 1; }

# download URL prints what is there. A host that is silent for ten seconds counts as unreachable.
download() {
  if command -v curl >/dev/null; then
    curl --fail --location --silent --show-error --connect-timeout 10 --speed-limit 1 --speed-time 10 "$1"
  else
    wget --no-verbose --timeout 10 --tries 1 --output-document - "$1"
  fi
}

# Prints the address of the user's mirror of conda-forge, if their conda settings name one. micromamba cannot be asked:
# it may have to come from there.
conda_mirror() {
  local alias=${MAMBA_CHANNEL_ALIAS:-${CONDA_CHANNEL_ALIAS:-}} file line url='(https?|file)://[^][[:space:],]+'
  for file in "${conda_settings[@]}"; do
    [[ -f $file && -r $file ]] || continue
    while read -r line || [[ -n $line ]]; do
      line=${line%%#*}
      line=${line//$'\xc2\xa0'/ } # as pasted from a mirror's web page
      line=${line//[\"\']/}
      if [[ $line =~ ($url/conda-forge)/?([][:space:],]|$) ]]; then
        echo "${BASH_REMATCH[1]}" && return
      elif [[ $line =~ conda-forge:[[:space:]]+($url) ]]; then
        echo "${BASH_REMATCH[1]%/}/conda-forge" && return
      elif [[ -z $alias && $line =~ channel_alias:[[:space:]]+($url) ]]; then
        alias=${BASH_REMATCH[1]}
      fi
    done <"$file"
  done
  if [[ -n $alias ]]; then echo "${alias%/}/conda-forge"; fi
}

# out_of_reach URL FILE... says so if its host is silent or absent. The tools themselves can wait for minutes on one,
# while offline they at once either use their caches or fail. If a FILE of settings has a proxy, only its tool can tell.
out_of_reach() {
  local host=${1#*//}
  host=${host%%/*}
  if [[ $1 != http* ]] || grep -qsi proxy "${@:2}"; then return 1; fi
  curl --silent --head --max-time 10 "$1" >/dev/null 2>&1
  [[ $? =~ ^(5|6|7|28)$ ]] && say "${host##*@} does not answer, so only what was fetched before can be used."
}

# fetch_micromamba FILE tries the user's conda mirror first, since GitHub is out of reach for many who have one.
fetch_micromamba() {
  local mirror
  mirror=$(conda_mirror)
  if [[ -n $mirror ]]; then
    say "fetching micromamba from your conda mirror"
    download "$mirror/linux-64/micromamba-$micromamba_version.tar.bz2" | tar -xjO bin/micromamba >"$1" || true
    [[ $(digest <"$1") == "$micromamba_sha256" ]] && return
  fi
  say "fetching $micromamba_url"
  download "$micromamba_url" >"$1" && [[ $(digest <"$1") == "$micromamba_sha256" ]]
}

# Prints the path of a micromamba, fetching one if there is none on the PATH.
find_micromamba() {
  type -P micromamba && return
  local program=$varve_root/.deps/micromamba
  if [[ ! -x $program ]]; then
    mkdir -p "$varve_root/.deps"
    if ! fetch_micromamba "$program.part"; then
      rm -f "$program.part"
      say "could not fetch micromamba with the checksum $micromamba_sha256. $other_routes, or put micromamba on the PATH."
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
  local tools=$1 micromamba mirror address action=create options=(--yes --log-level=error --override-channels)
  # Packages have their folder written into them, so a checkout that has moved needs them again.
  if [[ -f $tools/.location && ! $(<"$tools/.location") -ef $tools ]]; then rm -rf "$tools"; fi
  all_installed "$@" && return
  micromamba=$(find_micromamba) || return
  if [[ -d $tools/conda-meta ]]; then action=install; fi
  mirror=$(conda_mirror)
  say "installing build tools into $tools${mirror:+, from your conda mirror}"
  address=${mirror:-$("$micromamba" config list --all channel_alias | grep -o 'http.*' || true)}
  if out_of_reach "$address" "${conda_settings[@]}"; then options+=(--offline); fi
  # Not --quiet, which would hide its errors too.
  if ! "$micromamba" "$action" "${options[@]}" --channel "${mirror:-conda-forge}" --prefix "$@" >/dev/null; then
    say "could not install the build tools. Check the free disk space and the network. $other_routes."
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
