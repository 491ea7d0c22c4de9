"""Splitting a table of labelled proteins. It is small enough for its whole graph of homology to be known."""
