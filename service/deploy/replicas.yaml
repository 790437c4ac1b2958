# The services of compose.yaml in this folder. Paths start at the top of the repository.
x-replica: &replica
  extends:
    file: service/deploy/server.yaml
    service: server
  build: .
  environment:
    REGRETLESS_DATABASE: postgresql://regretless@postgres/regretless
    PGPASSWORD: ${POSTGRES_PASSWORD:-regretless}
  depends_on:
    set-password:
      condition: service_completed_successfully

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
      - socket:/var/run/postgresql
    restart: unless-stopped

  # The image applies POSTGRES_PASSWORD only to a new database. Its socket needs no password.
  set-password:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-regretless}
    entrypoint: ["psql", "--username", "regretless", "--set", "ON_ERROR_STOP=1"]
    command: ["--file", "/set-password.sql"]
    volumes:
      - ./service/deploy/set-password.sql:/set-password.sql:ro
      - socket:/var/run/postgresql
    depends_on:
      postgres:
        condition: service_healthy

  replica-1: *replica
  replica-2: *replica

  nginx:
    image: nginx:stable
    ports:
      - "127.0.0.1:${REGRETLESS_PORT:-8000}:8000"
    volumes:
      - ./service/deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    # nginx resolves names once, so it restarts whenever Compose replaces a replica.
    depends_on:
      replica-1: &healthy
        condition: service_healthy
        restart: true
      replica-2: *healthy
    restart: unless-stopped

volumes:
  postgres:
  socket:
