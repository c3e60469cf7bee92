#!/bin/sh
# Installs the other programs that the tests drive. It is quick when they are there already.
set -eu
cd "$(dirname "$0")/.."
export DO_NOT_TRACK=1 SCARF_ANALYTICS=false

# The real AG-UI and MCP clients and servers, an identity provider, and the accessibility checker.
for lock in tests/e2e/*/package-lock.json; do
  folder=$(dirname "$lock")
  stamp=$folder/node_modules/.installed-lock
  if command -v npm >/dev/null && ! cmp -s "$folder/package-lock.json" "$stamp"; then
    (cd "$folder" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
    cp "$folder/package-lock.json" "$stamp"
  fi
done

# agno, Pydantic AI, LangGraph and AG2, each in an environment of its own under .cache/peers.
.venv/bin/python -m tests.peers.environments
