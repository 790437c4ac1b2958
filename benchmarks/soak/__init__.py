"""Real servers under `kill -9`, for longer than the tests can afford."""
