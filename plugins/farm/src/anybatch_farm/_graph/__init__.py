"""The jobs of a file as values: their fields and their order."""
