"""Turning an x, positional or named, into a sparse row."""
