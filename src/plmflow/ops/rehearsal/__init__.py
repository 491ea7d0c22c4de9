"""`plmflow rehearse`: the study's training and searches, for a few minutes, on stand-in data."""
