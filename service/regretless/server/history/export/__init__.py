"""A whole session as one document."""
