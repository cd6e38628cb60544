"""The Python API. `Client` and `Job` check their arguments, and call the module that does the work."""
