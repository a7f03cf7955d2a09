#!/usr/bin/env bash
# Lints and type-checks the web page, and tests it in Chromium against build/bin/varve. Arguments go to Playwright.
set -euo pipefail

# shellcheck source=scripts/tools.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../scripts/tools.sh"
use_tools base test
cd "$varve_root"
source .ci/debian.sh
command -v chromium >/dev/null || need_debian chromium fonts-dejavu-core
cd web

npm ci --prefer-offline --loglevel=error
npm run check --loglevel=error
npm test --loglevel=error -- "$@"
