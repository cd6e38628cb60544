"""Turns a job's `command`, `prefix` and `setup` into what the runner starts."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch._spool import bash
from anybatch._spool.inputs import ShellMode

# In characters, of up to four bytes each. Linux takes 128 KiB in one argument.
_LONGEST_ARGUMENT = 30_000


@dataclass(slots=True)
class Command:
    """A program and its arguments. With `shell`, the one word is bash, and `shell` says how to hand it on."""

    words: Sequence[str]
    shell: ShellMode | None = None


def from_fields(fields: Mapping[str, Any]) -> Command:
    """What to start for a job with these fields."""
    if "setup" in fields:
        # As input, since other users can read a process's arguments.
        return Command([_shell_text(fields)], "input")
    if isinstance(fields["command"], str) and "prefix" not in fields:
        text = _shell_text(fields)
        return Command([text], "input" if len(text) > _LONGEST_ARGUMENT else "argument")
    return Command(_words(fields))


def _words(fields: Mapping[str, Any]) -> list[str]:
    """The prefix and the command, as one program and its arguments."""
    command = fields["command"]
    if isinstance(command, str):
        command = ["bash", "-o", "pipefail", "-c", "--", f"{_fragment('traps')} {command}"]
    return [*fields.get("prefix", ()), *command]


def _shell_text(fields: Mapping[str, Any]) -> str:
    """What the command's own shell runs: the files of runner/shell, around calls with the user's text."""
    pieces = [_fragment("traps")]
    if "setup" in fields:
        pieces.append(_fragment("before_setup"))
        for number, entry in enumerate(fields["setup"]):
            pieces += [f"_ab_setup_entry={number};", _call("eval", "--", entry), _call("_ab_check_setup")]
        pieces.append(_fragment("after_setup"))
    else:
        pieces.append(_call("shift"))  # $1 is the claim, which only a setup needs

    if isinstance(fields["command"], str) and not fields.get("prefix"):
        pieces.append(_call("eval", "--", fields["command"]))
    else:
        pieces += [_call("set", "--", *_words(fields)), _fragment("run_words")]
    return " ".join(pieces).removesuffix(";")


def _fragment(name: str) -> str:
    return bash.load_as_one_line(f"shell/{name}.sh")


def _call(*words: str) -> str:
    return f"{shlex.join(words)};"
