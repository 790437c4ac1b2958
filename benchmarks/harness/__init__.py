"""What the benchmarks share: servers, load, data, baselines and tables."""
