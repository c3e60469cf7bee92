#!/bin/sh
# The reference filesystem server, for tests/e2e/mcp.
set -eu
cd tests/e2e/mcp
installed=node_modules/.installed-lock.json
if ! cmp -s package-lock.json "$installed"; then
    npm ci --ignore-scripts --no-audit --no-fund
    cp package-lock.json "$installed"
fi
