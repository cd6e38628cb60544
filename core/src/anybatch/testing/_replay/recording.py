"""Reads a recording: JSON Lines, in which each row is one command, or one hook call with its commands."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from anybatch.errors import ConfigError

Row = Mapping[str, Any]
Recording = str | os.PathLike[str] | Iterable[Row]


def read_rows(recording: Recording) -> list[Row]:
    """The objects of a JSON Lines file, or of a list."""
    if not isinstance(recording, str | os.PathLike):
        return list(recording)
    rows: list[Row] = []
    for number, line in enumerate(Path(recording).read_bytes().splitlines(), 1):
        try:
            text = line.decode("utf-8-sig").strip()
            if not text:
                continue
            row = json.loads(text)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise ConfigError(f"{recording}, line {number}: a recording has one JSON object a line")
        rows.append(row)
    return rows
