"""The laptop's files: which go up, which may come back, and the transfers."""
