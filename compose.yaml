# docker compose up: the service at http://127.0.0.1:8000, for this machine alone.
# Settings come from the shell or .env. Set REGRETLESS_API_KEYS before you publish the port further.
services:
  regretless:
    extends:
      file: service/deploy/server.yaml
      service: server
    build: .
    ports:
      - "127.0.0.1:${REGRETLESS_PORT:-8000}:8000"
    volumes:
      - data:/data

volumes:
  data:
