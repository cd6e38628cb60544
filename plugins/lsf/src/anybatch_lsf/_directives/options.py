"""Splits `#BSUB` lines into bsub's options, and decides which of two that repeat each other counts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from anybatch import Directive, Script, ScriptLine

# Blanks may follow the `#`, and a line without an option is a comment.
MARKER = r"[ \t]*#[ \t]*BSUB(?=[ \t]*-)"

_SWITCHES = """
    -ar -B -datachk -H -h -hl -I -Ip -IS -Is -ISp -ISs -IX -K -N -Ne -r -rn -ti -tty -ul -V -x -XF -Zs
"""
_WITH_VALUE = """
    -a -alloc_flags -app -b -C -c -clusters -cn_cu -cn_mem -core_isolation -csm -cwd -D -data -datagrp -E -e
    -env -eo -Ep -eptl -ext -extsched -F -f -freq -G -g -gpu -hostfile -i -is -J -Jd -jsdl -jsdl_strict -jsm
    -json -k -L -ln_mem -ln_slots -Lp -M -m -mig -n -network -nnodes -notify -o -oo -outdir -P -p -pack -ptl
    -Q -q -R -rcacct -rnc -S -s -sla -smt -sp -stage -step_cgroup -T -t -U -u -v -W -w -wa -We -wt -yaml
"""
_LONGEST_FIRST = sorted(_WITH_VALUE.split(), key=len, reverse=True)
_SAME_SETTING = {"-oo": "-o", "-eo": "-e", "-is": "-i", "-rn": "-r"}
_REPEATABLE = ("-R", "-f", "-data")
# bsub keeps the first of two numbers, and the last of two texts.
_FIRST_COUNTS = ("-b", "-C", "-c", "-D", "-F", "-M", "-n", "-S", "-t", "-v", "-W")


@dataclass(frozen=True, slots=True, eq=False)
class Option:
    """One option. A switch has an empty value."""

    line: ScriptLine
    flag: str
    value: str = ""

    @property
    def setting(self) -> str:
        """What it sets: `-oo` sets what `-o` does."""
        return _SAME_SETTING.get(self.flag, self.flag)

    @property
    def words(self) -> list[str]:
        return [self.flag, self.value] if self.value else [self.flag]

    def means(self, **meaning: Any) -> Directive:
        """Return this option as a directive, with these attributes."""
        return Directive(self.line.number, " ".join(self.words), **meaning)


def parse(script: Script) -> tuple[list[Option], list[Directive]]:
    """Return the options that count, and a directive for each that loses to another."""
    options = [option for line in _lines(script) for option in _parse_line(line)]
    winners: dict[str, Option] = {}
    for option in options:
        if option.flag not in _FIRST_COUNTS or option.flag not in winners:
            winners[option.setting] = option
    counting, losers = [], []
    for option in options:
        winner = winners[option.setting]
        if winner is option or option.flag in _REPEATABLE:
            counting.append(option)
        elif winner.line.number < option.line.number and winner.value != option.value:
            losers.append(option.means(ignored=f"bsub keeps the {option.flag} of line {winner.line.number}"))
        else:
            losers.append(option.means(note=f"replaced by line {winner.line.number}"))
    return counting, losers


def _lines(script: Script) -> Iterator[ScriptLine]:
    """bsub reads the whole file, and a backslash continues a directive."""
    numbered = enumerate(script.text.split("\n"), 1)
    for number, line in numbered:
        if marker := re.match(MARKER, line):
            parts = [line[marker.end() :]]
            while parts[-1].endswith("\\"):
                parts[-1:] = [parts[-1][:-1], next(numbered, (0, ""))[1]]
            yield ScriptLine(number, "".join(parts))


def _parse_line(line: ScriptLine) -> Iterator[Option]:
    words = iter(line.words())
    for word in words:
        if word in _SWITCHES.split():
            yield Option(line, word)
            continue
        flag = next((flag for flag in _LONGEST_FIRST if word.startswith(flag)), None)
        if flag is None:
            raise line.error(f"{word!r:.60} is no option of bsub: quote a value that has blanks")
        value = (word.removeprefix(flag) or next(words, "")).strip()
        if not value:
            raise line.error(f"{flag} needs a value")
        yield Option(line, flag, value)
