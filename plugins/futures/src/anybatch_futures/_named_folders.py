"""Finds the folders that code puts on `sys.path` only when it runs, as far as it spells them out."""

import os
import re
import types

_PATH_LINE = re.compile(rb"^.*(?:sys\.path\b|addsitedir).*$", re.MULTILINE)
_STRING = re.compile(rb"""["']([^"'\n]+)["']""")
_MOST_PARENTS = 2  # as in `Path(__file__).parent.parent / "lib"`


def in_source(code: bytes | None, path: str) -> list[str]:
    """Those that the file at `path` names."""
    if not code or (b"sys.path" not in code and b"addsitedir" not in code):
        return []
    lines = ([os.fsdecode(text) for text in _STRING.findall(line)] for line in _PATH_LINE.findall(code))
    return _existing([os.path.join(*parts) for parts in lines if parts], path)


def in_function(code: types.CodeType) -> list[str]:
    """Those that a function with no file names."""
    if not {"sys", "path"} <= set(code.co_names):
        return []
    return _existing([each for each in code.co_consts if isinstance(each, str) and each.strip("/")], "")


def _existing(names: list[str], path: str) -> list[str]:
    homes = [os.path.join(os.path.dirname(path), *[".."] * up) for up in range(_MOST_PARENTS + 1)]
    folders = (os.path.join(home, name) for name in names for home in ["", *(homes if path else ())])
    return list(dict.fromkeys(os.path.abspath(folder) for folder in folders if os.path.isdir(folder)))
