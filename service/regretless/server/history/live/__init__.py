"""Changing a model while it serves: challengers, replacement, promotion and erasure."""
