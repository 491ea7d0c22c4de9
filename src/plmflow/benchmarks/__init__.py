"""From a checkpoint to numbers."""

# Raise it when a change alters how a benchmark is read or scored. Checkpoints are then scored again, not retrained.
PROTOCOL_VERSION = 1
