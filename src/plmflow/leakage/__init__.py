"""The study of how pretraining on a test set's proteins changes the annotation of their domains."""
