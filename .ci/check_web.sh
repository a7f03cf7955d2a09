#!/usr/bin/env bash
# Lints and type-checks the web page, and tests it in Chromium against build/bin/varve. Arguments go to Playwright.
set -euo pipefail

# shellcheck source=scripts/tools.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../scripts/tools.sh"
use_tools base test
cd "$varve_root/web"

# conda-forge has no Chromium.
if ! command -v chromium >/dev/null; then
  if ((EUID != 0)); then
    say "this needs Debian's chromium. Install it, then try again."
    exit 1
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi

npm ci --prefer-offline --loglevel=error
npm run check --loglevel=error
npm test --loglevel=error -- "$@"
