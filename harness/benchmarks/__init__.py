"""Benchmarks and checks that run outside the test suite."""
