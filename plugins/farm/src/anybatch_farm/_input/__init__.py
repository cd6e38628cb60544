"""Reads job files, sheets and steps into tasks. `load` is the way in."""
