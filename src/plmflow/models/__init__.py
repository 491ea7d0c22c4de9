"""Architectures, their alphabets, and checkpoints in the published layout."""
