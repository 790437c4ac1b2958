"""Readers that turn a file into a `Batch`."""
