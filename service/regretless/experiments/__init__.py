"""The problem sets' experiments, written against the client."""
