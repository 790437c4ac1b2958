"""Listing a session's rounds."""
