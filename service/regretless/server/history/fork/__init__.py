"""Replaying a session's history into a new session."""
