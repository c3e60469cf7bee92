# PostgreSQL, two replicas and nginx, with authentication on:
#
#   echo "PAUSEPOINT_JWT_SECRET=$(openssl rand -hex 32)" >> .env
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 32)" >> .env
#   docker compose -f compose.replicas.yaml up -d
#   docker compose -f compose.replicas.yaml exec replica1 pausepoint token ada --role auditor
#
# An identity provider's settings in .env may take the place of the secret.
# Then open http://localhost:8080. Add TLS before you publish the port beyond this machine.
name: pausepoint-replicas

x-replica: &replica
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
    PAUSEPOINT_DATABASE_URL: postgresql://pausepoint@postgres/pausepoint
    # Apart from the URL, where some characters would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as the top of this file shows}
    # A replica then refuses to start unless .env turns authentication on, in any of its ways.
    PAUSEPOINT_ALLOW_UNAUTHENTICATED: "false"
    PAUSEPOINT_PUBLIC_URL: ${PAUSEPOINT_PUBLIC_URL:-http://localhost:8080}
  volumes:
    - ./agents:/agents:ro
  networks: [front, back]
  depends_on:
    postgres:
      condition: service_healthy
  # For a model that runs on this machine.
  extra_hosts: ["host.docker.internal:host-gateway"]
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than the drain, which is 20 seconds.
  stop_grace_period: 30s

services:
  replica1: *replica
  replica2: *replica

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: pausepoint
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as the top of this file shows}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [back]
    healthcheck:
      # Over TCP: while the image sets up a new database, its server answers on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pausepoint]
      interval: 2s
      retries: 30
    restart: unless-stopped

  nginx:
    image: nginxinc/nginx-unprivileged:stable-alpine
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    networks: [front]
    depends_on:
      replica1: { condition: service_healthy }
      replica2: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 30s

networks:
  front:
  back:
    internal: true

volumes:
  postgres:
