#!/bin/sh
# Installs the real AG-UI clients and CopilotKit that tests/e2e/clients drives.
set -eu
cd "$(dirname "$0")/../../tests/e2e/clients"

stamp=node_modules/.installed-lock
cmp -s package-lock.json "$stamp" && exit 0
npm ci --loglevel=error
cp package-lock.json "$stamp"
