"""The parts of `regretless stream`."""
