#!/usr/bin/env bash
# Fetches the build tools, builds Varve for this machine, and runs it with these arguments.
set -euo pipefail

# shellcheck source=scripts/build.sh
source "$(dirname -- "$(readlink -f -- "$0")")/scripts/build.sh"

# Varve itself gets the caller's folder, environment, input and output.
(build_for_this_machine release base) </dev/null >&2
exec "$varve_root/build/bin/varve" "$@"
