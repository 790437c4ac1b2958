# docker compose up: the service at http://127.0.0.1:8000, for this machine alone.
# Set REGRETLESS_API_KEYS before you publish the port any further.
services:
  regretless:
    build: .
    ports:
      - "127.0.0.1:${REGRETLESS_PORT:-8000}:8000"
    environment:
      REGRETLESS_API_KEYS: ${REGRETLESS_API_KEYS:-}
      REGRETLESS_READ_KEYS: ${REGRETLESS_READ_KEYS:-}
      # Until there are keys, it answers only to loopback's names and to this one, so that a web
      # page cannot reach it by pointing its own name at this machine.
      REGRETLESS_NO_AUTH: "true"
      REGRETLESS_ALLOWED_HOSTS: regretless
    volumes:
      - data:/data
    restart: unless-stopped
    stop_grace_period: 60s

volumes:
  data:
