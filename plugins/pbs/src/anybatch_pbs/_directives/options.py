"""Splits `#PBS` lines into qsub's options, and decides which of two that repeat each other counts."""

import getopt
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from anybatch import Directive, Script, ScriptLine
from anybatch_pbs._dialects import PRO, TORQUE

# One item of a list with commas. Quotes that are left after the line's own protect a comma.
_ITEM = re.compile(r"""(?:[^,"']|"[^"]*"|'[^']*'|["'])+""")
_NEXT_ATTRIBUTE = re.compile(r",(?=\s*\w+=)")  # the value of -W may hold commas: depend=a:1,b:2


@dataclass(frozen=True, slots=True, eq=False)
class Option:
    """One option. Each item of `-l` and `-W` is one of its own, whose `key` is what precedes the `=`."""

    line: ScriptLine
    flag: str
    value: str | None = None
    key: str = ""

    @property
    def setting(self) -> str:
        """What it sets, such as `-N` or `-l walltime`."""
        return f"{self.flag} {self.key}".rstrip()

    @property
    def text(self) -> str:
        """The value, or nothing."""
        return self.value or ""

    @property
    def words(self) -> list[str]:
        if self.key:
            return [self.flag, self.key if self.value is None else f"{self.key}={self.value}"]
        return [self.flag] if self.value is None else [self.flag, self.value]

    def means(self, **meaning: Any) -> Directive:
        """Return this option as a directive, with these attributes."""
        return Directive(self.line.number, " ".join(self.words), **meaning)

    def integer(self, text: str, least: int = 1) -> int:
        """Return a part of the value as a number."""
        if not re.fullmatch("[+-]?[0-9]{1,9}", text) or int(text) < least:
            raise self.line.error(f"{self.setting} needs a whole number from {least} up, not {text!r:.60}")
        return int(text)


def parse(script: Script) -> tuple[dict[str, Option], list[Directive]]:
    """Return the options that count, by their setting, and a directive for each that does not."""
    counting: dict[str, Option] = {}
    passed_over = []
    for line in _lines(script):
        if line.is_late:
            passed_over.append(
                Directive(line.number, line.text.strip(), ignored="it comes after the first command")
            )
            continue
        for option in _parse_line(line):
            earlier = counting.setdefault(option.setting, option)
            if earlier is option:
                continue
            if option.flag == "-l" and option.value != earlier.value:
                raise line.error(
                    f"line {earlier.line.number} sets {option.key} too, and of two Pro takes the first and "
                    "Torque the last: remove one"
                )
            counting[option.setting] = option
            passed_over.append(earlier.means(note=f"replaced by line {line.number}"))
    return counting, passed_over


def items(text: str) -> list[str]:
    """Split a list at the commas outside quotes."""
    return [item.strip() for item in _ITEM.findall(text) if item.strip()]


def _lines(script: Script) -> Iterator[ScriptLine]:
    """A backslash continues a directive, and a line that starts with a colon is no command."""
    is_late = False
    numbered = enumerate(script.text.split("\n"), 1)
    for number, line in numbered:
        stripped = line.lstrip()
        if stripped.startswith("#PBS"):
            parts = [stripped.removeprefix("#PBS")]
            while parts[-1].endswith("\\"):
                parts[-1:] = [parts[-1][:-1], next(numbered, (0, ""))[1]]
            yield ScriptLine(number, "".join(parts), is_late)
        elif stripped and not stripped.startswith("#") and not line.startswith(":"):
            is_late = True


def _parse_line(line: ScriptLine) -> Iterator[Option]:
    words = line.words()
    spelling = PRO.qsub_options + TORQUE.qsub_options  # of a letter in both, getopt takes the first
    try:
        pairs, operands = getopt.getopt(words, spelling)
    except getopt.GetoptError as error:
        raise line.error(f"qsub's {error.msg:.80}") from None
    if operands:
        raise line.error(f"{operands[0]!r:.60} is no option of qsub: quote a value that has blanks")
    for flag, value in pairs:
        option = Option(line, flag, value)
        if spelling[spelling.index(flag[1]) + 1 :][:1] != ":":
            yield replace(option, value=None)
        elif not value.strip() and flag != "-C":
            raise line.error(f"{flag} needs a value")
        elif flag in ("-l", "-W"):
            for item in items(value) if flag == "-l" else _NEXT_ATTRIBUTE.split(value):
                key, has_value, rest = item.partition("=")
                if not re.fullmatch(r"[\w.-]+", key.strip()):
                    raise line.error(f"{flag} takes NAME=VALUE, not {item!r:.60}")
                yield replace(option, key=key.strip(), value=rest.strip() if has_value else None)
        else:
            yield option
