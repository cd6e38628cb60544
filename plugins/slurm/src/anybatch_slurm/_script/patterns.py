"""Makes templates of the file names that sbatch takes for a job's streams."""

import os
import re

from anybatch import Script

_NO_INDEX = 4294967294  # what Slurm writes for %a outside an array
_WIDEST = 10
_SYMBOL = re.compile(r"%%|%([0-9]{0,9})([AaJjNnstux])|[^%]+|%")
_TEXTS = {"N": "{host}", "s": "batch", "u": "{user}", "x": "{name}"}
_NUMBERS = {"A": "array_id", "a": "index", "J": "job_id", "j": "job_id"}


def template(pattern: str, *, is_array: bool) -> str:
    if pattern.lower() == "none":
        return os.devnull
    if "\\" in pattern:  # which switches all symbols off
        return Script.literal(re.sub(r"\\(\\?)", r"\1", pattern))

    def replacement(match: re.Match[str]) -> str:
        width, letter = min(int(match[1] or 0), _WIDEST), match[2]
        if letter is None:
            return "%" if match[0] == "%%" else Script.literal(match[0])
        if letter in _TEXTS:
            return _TEXTS[letter]
        if letter == "a" and not is_array:
            return str(_NO_INDEX)
        if letter not in _NUMBERS:  # the first node, and the first task
            return "0".zfill(width)
        return f"{{{_NUMBERS[letter]}:0{width}}}" if width else f"{{{_NUMBERS[letter]}}}"

    return _SYMBOL.sub(replacement, pattern)
