"""The mathematics: one algorithm a file, on arrays. No I/O, clock or randomness."""
