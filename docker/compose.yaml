# One server on SQLite, for this machine only:
#
#   docker compose up
#
# Then open http://localhost:9001. It serves agents/agents.py, with any settings in a .env beside this file.
name: pausepoint

services:
  pausepoint:
    build:
      context: ..
      args:
        EXTRAS: ${EXTRAS:-}
        PYTHON_PACKAGES: ${PYTHON_PACKAGES:-}
        SYSTEM_PACKAGES: ${SYSTEM_PACKAGES:-}
    # So that a change to those in .env takes effect. With none, the build comes from the cache.
    pull_policy: build
    command: [serve, /agents/agents.py, --host, 0.0.0.0]
    env_file:
      - path: .env
        required: false
    environment:
      PAUSEPOINT_DATABASE_URL: sqlite:////data/pausepoint.db
      # Safe only while the port below is published on 127.0.0.1. Foreign Host and Origin headers are still refused.
      PAUSEPOINT_ALLOW_UNAUTHENTICATED: "true"
      PAUSEPOINT_PUBLIC_URL: ${PAUSEPOINT_PUBLIC_URL:-http://localhost:9001}
    ports:
      - 127.0.0.1:9001:9001
    volumes:
      - data:/data
      - ./agents:/agents:ro
    # For a model that runs on this machine.
    extra_hosts: ["host.docker.internal:host-gateway"]
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Longer than the drain, which is 20 seconds.
    stop_grace_period: 30s

volumes:
  data:
