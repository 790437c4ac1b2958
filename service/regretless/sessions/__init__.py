"""Rounds, open rounds, counters and recovery. No HTTP, no SQL."""
