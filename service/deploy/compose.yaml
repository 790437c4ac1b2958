# docker compose -f service/deploy/compose.yaml up: PostgreSQL, two replicas and nginx, at
# http://127.0.0.1:8000. Set REGRETLESS_API_KEYS and POSTGRES_PASSWORD before you publish the port
# any further. Needs Compose 2.20 or later.
name: regretless-replicas

# Included from the top of the repository, so that the .env there applies.
include:
  - path: replicas.yaml
    project_directory: ../..
