"""Worlds with a known truth that only tests and benchmarks play."""
