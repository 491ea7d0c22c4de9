"""Settings, contracts, digests, fingerprints, atomic writes and errors: what every stage shares."""
