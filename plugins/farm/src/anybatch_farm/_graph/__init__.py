"""The jobs of a file as values: their fields, their order, and the keys that `--resume` uses."""
