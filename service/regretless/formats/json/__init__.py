"""JSON and NDJSON bodies."""
