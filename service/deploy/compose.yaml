# docker compose -f service/deploy/compose.yaml up: PostgreSQL, two replicas and nginx,
# at http://127.0.0.1:8000. Set REGRETLESS_API_KEYS and POSTGRES_PASSWORD before you publish
# the port any further.
x-replica: &replica
  build: ../..
  environment:
    REGRETLESS_DATABASE: postgresql://regretless@postgres/regretless
    PGPASSWORD: ${POSTGRES_PASSWORD:-regretless}
    REGRETLESS_API_KEYS: ${REGRETLESS_API_KEYS:-}
    REGRETLESS_READ_KEYS: ${REGRETLESS_READ_KEYS:-}
    # Until there are keys, a replica answers only to loopback's names and to these.
    REGRETLESS_NO_AUTH: "true"
    REGRETLESS_ALLOWED_HOSTS: nginx,replica-1,replica-2
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 60s

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: regretless
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-regretless}
    healthcheck:
      # Over TCP, which the image's first, temporary server does not listen on.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "regretless"]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

  replica-1: *replica
  replica-2: *replica

  nginx:
    image: nginx:stable
    ports:
      - "127.0.0.1:${REGRETLESS_PORT:-8000}:8000"
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      replica-1:
        condition: service_healthy
      replica-2:
        condition: service_healthy
    restart: unless-stopped

volumes:
  postgres:
