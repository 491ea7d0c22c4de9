"""Using a model: finding it by its result's name, embedding and scoring with it, exporting it, and continuing it."""
