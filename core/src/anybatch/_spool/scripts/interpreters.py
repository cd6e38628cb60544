"""The interpreters whose command lines are understood well enough to find the script in them."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

Language = Literal["bash", "sh", "python", "perl", "r", "other"]


class Interpreter(NamedTuple):
    """Any option but these, such as `-c` or `-m`, may mean that no script follows.

    Attributes:
        flags: The options that are one word.
        options: Those whose value is the next word.
    """

    language: Language
    flags: str
    options: str = ""


_SHELL_FLAGS = "-[aefhluvxBCEPT]+|--(login|noprofile|norc|posix)"
_SHELL_OPTIONS = "-[aefhluvxBCEPT]*[oO]"
_PYTHON_FLAGS = "-[bBdEIOPqRsSuv]+|-[WX].+"
_BY_NAME = {
    "bash": Interpreter("bash", _SHELL_FLAGS, _SHELL_OPTIONS),
    "sh|dash|ksh|zsh": Interpreter("sh", _SHELL_FLAGS, _SHELL_OPTIONS),
    r"(?:python|pypy)(?:3[.0-9]*t?)?": Interpreter("python", _PYTHON_FLAGS, "-[WX]"),
    r"python2[.0-9]*": Interpreter("other", _PYTHON_FLAGS, "-W"),
    "perl": Interpreter("perl", "-[tTwWX]+|-[IM].+", "-I"),
    "Rscript": Interpreter("r", "--.+"),
    "julia": Interpreter("other", "--.+=.*|--project|-q|-[gOpt].+", "-[pt]|--procs|--threads"),
    "node|ruby": Interpreter("other", "--.+=.*|-w"),
    "csh|tcsh": Interpreter("other", "-[efvx]+"),
}
_NAMES = re.compile("|".join(f"({names})" for names in _BY_NAME))
_IN_ORDER = list(_BY_NAME.values())


def named(program: str) -> Interpreter | None:
    """The interpreter that this name or path stands for."""
    match = _NAMES.fullmatch(program.rpartition("/")[2])
    return _IN_ORDER[match.lastindex - 1] if match and match.lastindex else None


def of_first_line(text: bytes) -> list[str]:
    """The words that the kernel puts before a script's path. With no `#!`, bash runs it."""
    line = text.partition(b"\n")[0].decode(errors="surrogateescape")
    if not line.startswith("#!"):
        return ["bash"]
    return re.split(r"[ \t]+", line[2:].strip(" \t"), maxsplit=1)


def behind_env(words: Sequence[str]) -> Sequence[str]:
    """The interpreter and its options, also from `/usr/bin/env -S python -u`."""
    if words[0].rpartition("/")[2] == "env" and len(words) > 1:
        return words[1].removeprefix("-S").split() or words
    return words
