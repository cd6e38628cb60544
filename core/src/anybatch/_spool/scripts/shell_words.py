"""Reads the start of a line of shell, as far as it is plain. It only finds words, and runs nothing."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_VARIABLE = r"\$\w+|\$\{\w+\}"
_DOUBLE_QUOTED = rf'"(?>(?:[^"\\$`]++|{_VARIABLE})*)"'
_WORD = rf"""(?>(?:[^ \t\n'"\\$`;&|<>()]++|{_VARIABLE}|\\[^\n]|'[^']*'|{_DOUBLE_QUOTED})+)"""
_GAP = r"(?>(?:[ \t]|\\\n)*(?:#[^\n]*)?)"
_TOKEN = re.compile(rf"{_GAP}(?:(?P<joint>&&|[;\n]|\|(?![|&]))|(?P<word>{_WORD})(?![^ \t\n;&|<>]))")
_HOME = re.compile(r'(?:~|\$HOME|\$\{HOME\}|"\$HOME")(?=/)|(?P<quote>")(?:\$HOME|\$\{HOME\})(?=/)')
_QUOTED = re.compile(r"""\\.|'[^']*'|"[^"$]*\"""")
_EXPANDS = re.compile(r"[$*?\[{]|^~")


class Token(NamedTuple):
    """A word as it is written, or what joins two commands: `&&`, `;`, `|` or a line break."""

    text: str
    start: int
    stop: int
    is_joint: bool = False


def tokens(line: str) -> Iterator[Token]:
    """They end before anything else, such as a redirection, `$(…)`, `||` or `&`."""
    position = 0
    while match := _TOKEN.match(line, position):
        kind, position = "joint" if match["joint"] else "word", match.end()
        yield Token(match[kind], match.start(kind), position, kind == "joint")


def value(word: str) -> str | None:
    """What the shell makes of a word, or `None` if only the node knows."""
    home = ""
    if match := _HOME.match(word):
        home, word = os.path.expanduser("~"), (match["quote"] or "") + word[match.end() :]
    if _EXPANDS.search(_QUOTED.sub("_", word)):
        return None
    if "'" in word or '"' in word or "\\" in word:
        lexer = shlex.shlex(word, posix=True)
        lexer.whitespace = lexer.commenters = ""
        lexer.whitespace_split = True
        word = "".join(lexer)
    return home + word
