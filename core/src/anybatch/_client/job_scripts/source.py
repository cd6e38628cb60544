"""Finds the job script that a command names, and reads its text."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from anybatch._client.job_scripts import dialects
from anybatch._spool.scripts import copies, shell_words
from anybatch.errors import SpecError

_HEAD_BYTES = 65_536
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


class Program(NamedTuple):
    """The first program of a command. The places count characters in a string."""

    typed: str
    start: int = 0
    stop: int = 0

    def replaced(self, command: str | Sequence[str], path: str) -> str | Sequence[str]:
        """The command, with this path for the program."""
        if not isinstance(command, str):
            return (path, *command[1:])
        if path == self.typed:
            return command
        return f"{command[: self.start]}{shlex.quote(path)}{command[self.stop :]}"


def program_of(command: str | Sequence[str]) -> Program | None:
    """In a line of shell, only assignments may come before it."""
    if not isinstance(command, str):
        return Program(command[0])
    for token in shell_words.tokens(command):
        if not (token.is_joint or _ASSIGNMENT.match(token.text)):
            typed = shell_words.value(token.text)
            return Program(typed, token.start, token.stop) if typed else None
    return None


def text_of(path: str) -> str | None:
    """A script's text, or `None` for a binary or a file that cannot be read."""
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
            size = os.fstat(file.fileno()).st_size
    except OSError:  # the job will say so
        return None
    if head.startswith(_UTF16_MARKS) and dialects.marked(head.decode("utf-16", "replace")):
        raise SpecError(f"{path} is saved as UTF-16, which no shell can run: save it as UTF-8")
    if (text := copies.read_script(path)) is not None:
        return os.fsdecode(copies.cleaned(text))
    if not head.startswith((b"#", b"\xef\xbb\xbf#")) or not dialects.marked(os.fsdecode(head)):
        return None
    if size > copies.MAX_BYTES:
        raise SpecError(f"{path} is larger than the 4 MiB of a job script: put its data in another file")
    raise SpecError(f"{path} holds a NUL character, which no job script may: put its data in another file")


def would_not_start(typed: str, path: str, job: Mapping[str, Any]) -> bool:
    """Whether a file that has no directives can be meant only as a script, though no shell would start it."""
    if isinstance(job["command"], str) or "prefix" in job:
        return False
    if "/" in typed:
        return not os.access(path, os.X_OK)
    return "setup" not in job and not shutil.which(typed, path=job.get("env", {}).get("PATH"))
