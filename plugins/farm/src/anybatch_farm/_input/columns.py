"""Finds the column that a name stands for."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from anybatch import SpecError

_NUMBERED = re.compile(r"(?P<name>.+)#(?P<number>[1-9][0-9]{0,4})", re.DOTALL)
_SIMILARITY = 0.75
_LONGEST_NAME_COMPARED = 200
_AWK_STATEMENTS = {"print", "next", "nextfile", "exit", "getline", "break", "continue"}
_AWK_OPENERS = {*_AWK_STATEMENTS, "printf", "delete", "return", "if", "for", "while"}
_PHRASE = re.compile(r"(?P<first>[^\W\d]\w*)(?:[ -]\w+)*(?: ?\[[\w ./-]+\]| \([\w ./%-]+\))?")


def column_key(name: str) -> str:
    """Return the form in which a column and a placeholder are compared: `Sample ID` is `{sample_id}`."""
    normal = unicodedata.normalize("NFKC", name).strip()
    bare = normal.lstrip("#").strip() or normal
    return re.sub(r"[\s_-]+", "_", bare.casefold())


def without_number(name: str) -> str:
    """Return `file` for `file#2`, which names the second of the columns that are headed `file`."""
    numbered = _NUMBERED.fullmatch(name)
    return numbered["name"] if numbered else name


def looks_like_column(name: str) -> bool:
    """Return False for what other programs write in braces, such as `{1..5}`, `{3}` or `{print x}`."""
    if name.isidentifier():
        return name not in _AWK_STATEMENTS
    phrase = _PHRASE.fullmatch(name)
    return phrase is not None and phrase["first"] not in _AWK_OPENERS


class Columns:
    """The names of a table's columns. `line` is that of the header, if they come from one."""

    def __init__(self, names: Sequence[str], line: int | None = None) -> None:
        self.names = list(names)
        self._line = line
        self._by_key: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._by_key.setdefault(column_key(name), []).append(index)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self.matches(name))

    def matches(self, name: str) -> list[int]:
        """Return the index of each column that this may mean. The one that is spelt just so wins."""
        if alike := self._by_key.get(column_key(name)):
            exact = [index for index in alike if self.names[index] == name]
            return exact if len(exact) == 1 else alike
        if numbered := _NUMBERED.fullmatch(name):
            number = int(numbered["number"])
            return self._by_key.get(column_key(numbered["name"]), [])[number - 1 : number]
        return []

    def index(self, name: str) -> int:
        """Return the index of the one column of this name, or raise `SpecError`."""
        found = self.matches(name)
        if not found:
            raise SpecError(f"the sheet has no column for {{{name}}}; {self.hint(name)}")
        if len(found) > 1:
            where = f" in line {self._line}" if self._line else ""
            raise SpecError(
                f"{len(found)} columns{where} are named {name}: "
                f"write {{{name}#1}} for the first, and {{{name}#2}} for the second"
            )
        return found[0]

    def nearest(self, name: str) -> str | None:
        """Return the column that this name seems to be a misspelling of."""
        key = column_key(without_number(name))[:_LONGEST_NAME_COMPARED]
        close = difflib.get_close_matches(key, self._by_key, n=1, cutoff=_SIMILARITY)
        if not close or not key:
            return None
        if not looks_like_column(name):
            # Marks that the column's name lacks show another program's text, such as jq's {sample: .id}.
            marks = set(re.sub(r"\w", "", key))
            if not marks <= set(close[0]) or key.partition("_")[0] in _AWK_OPENERS or not _has_letter(key):
                return None
        return self._spelling(close[0])

    def has_family_of(self, name: str) -> bool:
        """Return True for `comment[x]` if another column is a `comment[...]`, as in SDRF and ISA-Tab."""
        family, bracket, _ = column_key(name).partition("[")
        return bool(family and bracket) and any(key.startswith(family + bracket) for key in self._by_key)

    def hint(self, name: str) -> str:
        """Say what to write in place of a name that is no column."""
        if near := self.nearest(name):
            return f"did you mean {{{near}}}?"
        return f"the columns are {', '.join(map(self._spelling, self._by_key)):.300}"

    def _spelling(self, key: str) -> str:
        return key if key.isidentifier() else " ".join(self.names[self._by_key[key][0]].split())


def _has_letter(text: str) -> bool:
    return any(character.isalpha() for character in text)
