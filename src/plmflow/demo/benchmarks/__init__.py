"""Simulated benchmarks, one module for each publisher."""
