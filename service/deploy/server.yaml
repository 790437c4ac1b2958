# What both compose files give a server.
services:
  server:
    environment:
      # Until there are keys, it answers only to loopback's names and to these, so that a web
      # page cannot reach it by pointing its own name at this machine.
      REGRETLESS_NO_AUTH: "true"
      REGRETLESS_ALLOWED_HOSTS: regretless,nginx,replica-1,replica-2,${REGRETLESS_ALLOWED_HOSTS:-}
      # These are passed on from the shell, or from .env at the top of the repository.
      REGRETLESS_ACCESS_LOG:
      REGRETLESS_API_KEYS:
      REGRETLESS_DATABASE_TIMEOUT_SECONDS:
      REGRETLESS_DRAIN_SECONDS:
      REGRETLESS_EMBEDDING_MODEL:
      REGRETLESS_LOG_FORMAT:
      REGRETLESS_LOG_LEVEL:
      REGRETLESS_MAX_ARMS:
      REGRETLESS_MAX_AUDIT_VALUES:
      REGRETLESS_MAX_BATCH_ROWS:
      REGRETLESS_MAX_BATCH_VALUES:
      REGRETLESS_MAX_BODY_BYTES:
      REGRETLESS_MAX_CLASSES:
      REGRETLESS_MAX_FEATURES:
      REGRETLESS_MAX_FORK_BYTES:
      REGRETLESS_MAX_HISTORY_JOBS:
      REGRETLESS_MAX_HISTORY_SECONDS:
      REGRETLESS_MAX_ID_LENGTH:
      REGRETLESS_MAX_IMPORT_BYTES:
      REGRETLESS_MAX_MODEL_BYTES:
      REGRETLESS_MAX_NESTING:
      REGRETLESS_MAX_OPEN_BYTES:
      REGRETLESS_MAX_UNITS:
      REGRETLESS_MAX_OPEN_ROUNDS:
      REGRETLESS_MAX_PENDING_BYTES:
      REGRETLESS_MAX_QUEUED_BYTES:
      REGRETLESS_MAX_UNPACKED_BYTES:
      REGRETLESS_MEMORY_BYTES:
      REGRETLESS_QUALITY_GAUGES:
      REGRETLESS_READ_KEYS:
    restart: unless-stopped
    stop_grace_period: 60s
