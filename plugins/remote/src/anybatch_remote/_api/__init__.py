"""The Python API, as calls to the far side."""
