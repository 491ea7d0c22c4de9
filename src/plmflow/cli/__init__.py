"""The plmflow command."""
