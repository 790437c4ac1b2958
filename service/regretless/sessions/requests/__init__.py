"""Serving a request: coalescing, idempotency and the life cycle of sessions."""
