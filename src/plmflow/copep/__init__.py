"""The continual study: a result for each year and method, and CoPeP's side experiments."""
