"""How methods and conditions are named in figures and tables."""

_NAMES = {
    "continual": "Continual",
    "replay": "Replay",
    "shrink_perturb": "Shrink and perturb",
    "hare_tortoise": "Hare and tortoise",
    "gradient_ascent": "Gradient ascent",
    "random_labels": "Random labels",
    "single_year": "Single year",
    "joint": "Joint",
    "first_year": "First year only",
    "clean": "Clean",
    "leaky": "Leaky",
    "leaky10x": "Leaky 10\N{MULTIPLICATION SIGN}",
    "ur50": "UR50",
    "reference": "Published model",
    "wsd": "Warm-up, stable, decay",
    "cosine": "Cosine",
    "valid": "Validation",
    "test": "Test",
    "train": "Train",
    "test_full": "Test, unclustered",
}


def shown(name: str) -> str:
    """Return a name as it is shown to readers. A user's own names stay as she typed them."""
    return _NAMES.get(name, name)
