"""Compiled loops and the sparse rows that they read. Knows no learner."""
