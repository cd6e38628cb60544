"""What a command shows of the files and variables that it uses. It is a glance, and no parse of bash."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

_WORD = r"""(?> (?: '[^']*+' | "(?>(?:[^"\\]++|\\.)*)" | \\. | [^\s;&|<>()'"\\]++ )+ )"""
_WORDS = re.compile(rf"(?P<appends> >>\s*+ | \btee\s++-a\s++ )? (?P<word> {_WORD} )", re.VERBOSE | re.DOTALL)
_WRITTEN = re.compile(
    rf"""
    (?: (?<![>2-9<=-]) >\|? (?![>&(]) \s*+              # stdout goes there
      | (?<!\S) (?: -o | --out | --output | --out(?:put)?-?file | tee ) (?: = | \s++ ) (?!-)
    ) (?P<word> {_WORD} )
    | '[^']*+'                                          # such as awk's program, with a > of its own
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""", re.DOTALL)
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)", re.ASCII)
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".R", ".r", ".pl", ".jl", ".rb", ".m", ".awk")


def as_text(command: Any) -> str:
    """A command in either form, as a line of bash."""
    if isinstance(command, list | tuple):
        return shlex.join(map(str, command))
    return str(command or "")


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda match: match[1] or match[2] or match[3] or "", word)


def is_device(path: str) -> bool:
    """Whether it is like /dev/null, and so is no job's result. /dev/shm holds plain files."""
    return path.startswith("/dev/") and not path.startswith("/dev/shm/")


def written(command: str) -> Iterator[str]:
    """The files that it plainly writes anew."""
    for match in _WRITTEN.finditer(command):
        word = _unquoted(match["word"] or "")
        if word and "$" not in word and not is_device(word):
            yield word


def named(command: str) -> Iterator[str]:
    """Each word that may name a file, unless the command only appends to that."""
    for match in _WORDS.finditer(command):
        if not match["appends"]:
            word = _unquoted(match["word"])
            yield word.partition("=")[2] if word.startswith("-") else word


def script(command: str) -> str | None:
    """The script that it starts, directly or through an interpreter."""
    for word in command.split(None, 3)[:3]:
        if word.endswith(_SCRIPT_SUFFIXES) or (word.startswith("./") and command.startswith(word)):
            return os.path.normpath(word)
    return None


def variables(command: str) -> list[str]:
    """The variables that it reads and does not set itself."""
    names = sorted(set(_VARIABLE.findall(command)))
    return [name for name in names if not re.search(rf"(?<![\w${{]){name}=|\bfor\s+{name}\b", command)]
