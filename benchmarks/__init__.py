"""Benchmarks. Run each from the root: ``python -m benchmarks.<name>``."""
