"""Experiments, which are the study with other settings, and their comparison with it."""
