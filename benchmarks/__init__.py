"""Benchmarks. docs/performance.md says how to run them, and gives the figures."""
