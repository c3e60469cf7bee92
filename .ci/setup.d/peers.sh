#!/bin/sh
# agno, Pydantic AI, LangGraph and AG2, each in an environment of its own under .cache/peers/.
set -eu
exec .venv/bin/python -m tests.peers.environments
