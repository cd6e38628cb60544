"""Refuses the lines by which other tools steer a file of commands. To skip one would change what runs."""

import re

from anybatch_farm._errors import LineError

_ORDER = 'give the order with "after" in a JSON Lines file, or run each part as a farm of its own'
_FLAGS = "remove the line, and give resources as flags, such as --time and --memory"
_SCHEDULERS = "SBATCH|PBS|BSUB|MSUB|QSUB|OAR|COBALT|PJM|JSUB|FLUX:|flux:|HQ|SWARM|GRID_ENGINE"
_DIRECTIVES = [
    (r"(?i:\#DISBATCH\s+BARRIER)\b", "a barrier of disBatch", _ORDER),
    (
        r"(?i:\#DISBATCH\s+(?:PREFIX|SUFFIX))\b",
        "a directive of disBatch",
        "write its text into each command, or give the lines as a list, with --cmd 'PREFIX {} SUFFIX'",
    ),
    (r"(?i:\#DISBATCH\s+REPEAT)\b", "a directive of disBatch", "use --grid i=1..N with --cmd"),
    (r"\#DISBATCH\b", "a directive of disBatch", "remove the line, and give what it runs as --setup"),
    (
        rf"\#(?:{_SCHEDULERS})\s+-|\#\$\s+-[A-Za-z]|\#\s?@\s*[a-z_]+\s*=|\#(?:DW|BB)\s+[a-z_]+\s+\w+=",
        "a scheduler's directive",
        f"{_FLAGS}. If the file is one job's script, use `anybatch submit`",
    ),
    (r"\#!\S*(?:/|/env\s+)parallel\s", "a command for GNU parallel", "give it as --cmd, and remove the line"),
    (r"(?:wait|barrier);?(?:\s+\#.*)?$", "a barrier", _ORDER),
]
_ANY = re.compile("|".join(f"(?P<kind{index}>{each[0]})" for index, each in enumerate(_DIRECTIVES)))


def check(number: int, line: str, *, is_last: bool) -> None:
    """Raise `SpecError` if this line, which continues no other, is a directive."""
    if is_last and line == "wait":  # it holds nothing back
        return
    if match := _ANY.match(line.strip()):
        _, what, fix = _DIRECTIVES[int(str(match.lastgroup).removeprefix("kind"))]
        raise LineError(f"line {number}: {line.strip()!r:.60} is {what}, which a farm does not follow: {fix}")
