"""The history of releases: immutable layers, and the sets that SQL draws from them."""
