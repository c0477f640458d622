"""Measures the package beside its peers. docs/benchmark.md describes the method."""
