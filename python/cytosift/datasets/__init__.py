"""Simulated studies, for the demo, tests and benchmarks."""
