# shellcheck shell=bash
# For what conda-forge lacks. Source this after scripts/tools.sh.

# Installs Debian's packages if any is missing, which needs root.
need_debian() {
  if dpkg-query --status "$@" >/dev/null 2>&1; then return; fi
  if ((EUID != 0)); then
    say "this needs Debian's $*. Install that, then try again."
    return 1
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}
