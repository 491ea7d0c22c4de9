"""From a URL or a file, in any supported wrapping, to batches of records."""
