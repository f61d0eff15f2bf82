"""The benchmarks that need a broker."""
