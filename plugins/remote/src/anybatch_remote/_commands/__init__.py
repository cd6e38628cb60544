"""The commands, which run on the far side as if on this terminal."""
