"""The search for a method's hyperparameters (CoPeP, section 4.4)."""
