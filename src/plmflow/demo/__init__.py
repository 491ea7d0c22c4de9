"""A simulated protein history, written as a mirror of UniProt's archives."""
