"""Splits `#$` lines into qsub's options, and decides which of two that repeat each other counts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from anybatch import Directive, Script, ScriptLine

_NAMES_BY_VALUE_COUNT = {
    0: "-clear -cwd -h -hard -help -notify -soft -terse -V -verify",
    1: "-@ -a -A -ac -ar -b -binding -c -C -ckpt -clearp -dc -dept -dl -e -hold_jid -hold_jid_ad -i -j -jc "
    "-js -jsv -l -m -M -masterl -masterq -mbind -N -now -o -p -P -par -pty -q -r -R -rdi -rou -S -sc "
    "-scope -shell -si -sync -t -tc -tcon -umask -v -w -wd -xd -xdv",
    2: "-clears -pe",
    3: "-adds -mods",
}
_VALUE_COUNTS = {name: count for count, names in _NAMES_BY_VALUE_COUNT.items() for name in names.split()}
_BINDING_KINDS = ("env", "pe", "set")
# Of these only the last counts. The others add up, or are left for qsub to sort out.
_SINGLE = {"-A", "-e", "-i", "-j", "-N", "-o", "-p", "-P", "-pe", "-r", "-S", "-t", "-tc", "-wd"}
# A quote that is left open runs to the end of the line. A backslash means nothing.
_WORD = re.compile(r"""(?:[^\s"']|"[^"]*"?|'[^']*'?)+""")
_QUOTED = re.compile(r""""([^"]*)"?|'([^']*)'?""")


@dataclass(frozen=True, slots=True, eq=False)
class Option:
    """One option. `is_soft` says that it follows `-soft`, which lasts to the end of its line."""

    line: ScriptLine
    name: str
    values: tuple[str, ...] = ()
    is_soft: bool = False

    @property
    def value(self) -> str:
        return self.values[0]

    @property
    def words(self) -> list[str]:
        return [self.name, *self.values]

    @property
    def is_yes(self) -> bool:
        if self.value.lower() not in ("y", "yes", "n", "no"):
            raise self.line.error(f"{self.name} takes y or n, not {self.value!r:.60}")
        return self.value.lower().startswith("y")

    def means(self, **meaning: Any) -> Directive:
        """Return this option as a directive, with these attributes."""
        return Directive(self.line.number, " ".join(self.words), **meaning)


def parse(script: Script) -> list[Option]:
    """Return every option, in order. qsub reads the whole file, and not only its head."""
    return [option for line in script.lines("#$") for option in _parse_line(line)]


def split_repeats(options: list[Option]) -> tuple[list[Option], list[Directive]]:
    """Return the options that count, and a directive for each that a later one replaces."""
    last = {_setting(option): option for option in options}
    counting, replaced = [], []
    for option in options:
        winner = last[_setting(option)]
        if _setting(option) in _SINGLE and winner is not option:
            replaced.append(option.means(note=f"replaced by line {winner.line.number}"))
        else:
            counting.append(option)
    return counting, replaced


def _setting(option: Option) -> str:
    return "-wd" if option.name == "-cwd" else option.name


def _parse_line(line: ScriptLine) -> Iterator[Option]:
    text = line.text.partition("#")[0]  # even within a word or quotes
    words = [_QUOTED.sub(r"\1\2", word) for word in _WORD.findall(text)]
    is_soft = False
    position = 0
    while position < len(words):
        name = words[position]
        if name not in _VALUE_COUNTS:
            raise line.error(
                f"{name!r:.60} is no option of qsub, which reads every line that starts with #$. Put a blank "
                "between an option and its value, or start a comment with '# $'"
            )
        position += 1
        count = _VALUE_COUNTS[name]
        if name == "-binding" and position < len(words) and words[position] in _BINDING_KINDS:
            count += 1
        values = tuple(words[position : position + count])
        if len(values) < count or (name != "-C" and not all(values)):
            raise line.error(f"{name} needs {'a value' if count == 1 else f'{count} values'}")
        position += count
        if name in ("-soft", "-hard"):
            is_soft = name == "-soft"
        yield Option(line, name, values, is_soft)
