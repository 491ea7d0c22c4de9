"""What the leakage study's jobs do. They are in several modules, so that only some import torch."""
