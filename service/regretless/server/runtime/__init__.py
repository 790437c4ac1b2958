"""Locks, the cache of loaded sessions, replicas, workers and the sweeper."""
