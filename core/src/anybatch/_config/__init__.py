"""Layered TOML configuration with profiles.

`sources` reads the files, `schema` checks them, `layers` merges them, and `loading` puts these together.
`submitted` keeps the settings that a group was submitted under.
"""

from anybatch._config.loading import load, profiles
from anybatch._config.schema import Key
from anybatch._config.settings import Config
from anybatch._config.sources import files, site_folders

__all__ = ["Config", "Key", "files", "load", "profiles", "site_folders"]
