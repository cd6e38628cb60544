"""Layered TOML configuration with profiles.

`sources` reads the files, `schema` checks them, `layers` merges them, and `loading` puts these together.
"""

from anybatch._config.loading import load, profiles
from anybatch._config.settings import Config, Key
from anybatch._config.sources import files

__all__ = ["Config", "Key", "files", "load", "profiles"]
