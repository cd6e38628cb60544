"""Finds the configuration files, and reads one as TOML."""

import os
import re
import sys
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from anybatch._model.text import decode_text
from anybatch.errors import ConfigError, SpecError

SYSTEM_FILE = Path("/etc/anybatch/config.toml")
MAX_BYTES = 1024**2


class ConfigFile(NamedTuple):
    """A file that may exist. Later layers can only tighten the limits in a site's file."""

    path: Path
    is_site: bool


def site_folders() -> list[Path]:
    """Where a site keeps `config.toml` and `policies/`: for the host, this installation, and a module."""
    folders = [SYSTEM_FILE.parent, Path(sys.prefix, "etc/anybatch")]
    if named := os.environ.get("ANYBATCH_SITE_DIR"):
        if not (os.path.isabs(named) and os.path.isdir(named)):
            raise ConfigError(
                f"ANYBATCH_SITE_DIR names {named}, which is not the full path of a folder that you can "
                "reach: tell your administrator"
            )
        folders.append(Path(named))
    return list(dict.fromkeys(folders))


def files() -> list[ConfigFile]:
    """The files that are read if they exist, each once, and in order: later ones win."""
    site_files = [SYSTEM_FILE, *(folder / "config.toml" for folder in site_folders()[1:])]
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    user_files = [Path(home, "anybatch/config.toml")]
    if named := os.environ.get("ANYBATCH_CONFIG"):
        named = os.path.expanduser(named)
        if not os.path.exists(named):
            raise ConfigError(f"ANYBATCH_CONFIG names {named}, which does not exist")
        user_files.append(Path(named))
    return [ConfigFile(path, path in site_files) for path in dict.fromkeys(site_files + user_files)]


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a file, unchecked. A file that does not exist has none."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than the limit of 1 MiB")
    try:
        text = decode_text(data)
    except SpecError as error:
        raise ConfigError(f"{path}, {error}") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. {_syntax_fix(text, str(error))}") from None


def _syntax_fix(text: str, complaint: str) -> str:
    """The likely fix for what tomllib complains of. It does not quote the line, which may hold a secret."""
    if place := re.search(r"line (\d+), column (\d+)\)$", complaint):
        line, column = int(place[1]), int(place[2])
        character = text.split("\n")[line - 1][column - 1 : column]
        if not character.isascii():
            name = unicodedata.name(character, "character").lower()
            return f"Type the {name} (U+{ord(character):04X}) there again, in plain ASCII"
    if complaint.startswith(("Cannot overwrite", "Cannot declare")):
        return "Give each key and each [table] only once"
    return 'Write each line like [table] or key = "text", with the quotes'
