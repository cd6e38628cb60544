"""Turns a job's `command`, `prefix` and `setup` into what the runner starts."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch._model.values import Capabilities
from anybatch._spool import bash, ranks
from anybatch._spool.inputs import ShellMode

# In characters, of up to four bytes each. Linux takes 128 KiB in one argument.
_LONGEST_ARGUMENT = 30_000

# These only choose what follows a command, so they need not parse it. An `&` in quotes costs a little time.
_AMPERSAND = r"(?<![&\\<>|;])&(?![&>])"
_HAS_BACKGROUND = re.compile(_AMPERSAND)
# Only the ends of blocks and a comment follow it.
_ENDS_IN_BACKGROUND = re.compile(rf"{_AMPERSAND}(?:[\s;}}]|\bdone\b|\bfi\b)*(?:(?<=\s)#[^\n]*\s*)?\Z")
_LONGEST_ENDING = 2000  # characters
_MAY_NEVER_END = re.compile(r"\bsetsid\b|\bwhile\s+(?:true\b|:|sleep\b)")
_KILLS = re.compile(r"\b(?:p?kill|killall)\b")  # a helper that is told to stop may exit with any code
_NAMES_A_TOOL = re.compile(r"\b(?:conda|mamba|micromamba|module|ml)\s")  # of runner/shell/tools.sh

# Behind a prefix, what `_ab_exec_shell` does for the mode `script`. The text is $0.
_AS_A_SCRIPT = """exec "$BASH" -o pipefail -s 7<&0 8<<<"$0" <<<'eval "$(</dev/fd/8)" <&7 7<&- 8<&-'"""


@dataclass(slots=True)
class Command:
    """A program and its arguments. With `shell`, the one word is bash, and `shell` says how to hand it on."""

    words: Sequence[str]
    shell: ShellMode | None = None


def from_fields(fields: Mapping[str, Any], capabilities: Capabilities) -> Command:
    """What to start for a job with these fields."""
    if "launcher" in fields:
        launch = ranks.shell_code(fields, _words(fields), capabilities)
        start = '_ab_claim=$1; : >"$1.launcher";'  # before a restart it named another node's process
        pieces = [start, *_before_command(fields, needs_tools=False), _call("eval", "--", launch)]
        return Command([" ".join(pieces)], "input")
    runs_in_our_shell = isinstance(fields["command"], str) and not fields.get("prefix")
    if runs_in_our_shell and _after_background(fields["command"]):
        return Command([_shell_text(fields)], "script")
    if "setup" in fields:
        # As input, since other users can read a process's arguments.
        return Command([_shell_text(fields)], "input")
    if runs_in_our_shell:
        text = _shell_text(fields)
        return Command([text], "input" if len(text) > _LONGEST_ARGUMENT else "argument")
    return Command(_words(fields))


def _words(fields: Mapping[str, Any]) -> list[str]:
    """The prefix and the command, as one program and its arguments."""
    command = fields["command"]
    if isinstance(command, str):
        text = f"{_fragment('traps')} {command}"
        if after := _after_background(command):
            command = ["bash", "-c", "--", _AS_A_SCRIPT, f"{text}\n\n{after}"]
        else:
            command = ["bash", "-o", "pipefail", "-c", "--", text]
    return [*fields.get("prefix", ()), *command]


def _shell_text(fields: Mapping[str, Any]) -> str:
    """What the command's own shell runs: the files of runner/shell, around calls with the user's text."""
    command = fields["command"]
    runs_in_our_shell = isinstance(command, str) and not fields.get("prefix")
    pieces = _before_command(fields, needs_tools=runs_in_our_shell and bool(_NAMES_A_TOOL.search(command)))
    if runs_in_our_shell:
        pieces.append(_call("eval", "--", command))
        if after := _after_background(command):
            pieces.append(after)
    else:
        pieces += [_call("set", "--", *_words(fields)), _fragment("run_words")]
    return " ".join(pieces).removesuffix(";")


def _before_command(fields: Mapping[str, Any], *, needs_tools: bool) -> list[str]:
    """The start of the command's own shell, with the job's `setup`."""
    pieces = [_fragment("traps")]
    if "setup" in fields or needs_tools:
        pieces.append(_fragment("tools"))
    if "setup" in fields:
        pieces.append(_fragment("before_setup"))
        for number, entry in enumerate(fields["setup"]):
            pieces.append(_call("_ab_begin_setup", str(number)))
            pieces += [_call("eval", "--", entry), _call("_ab_check_setup"), _call("_ab_offer_tools")]
        pieces.append(_fragment("after_setup"))
    else:
        pieces.append(_fragment("no_setup"))
    return pieces


def _after_background(command: str) -> str | None:
    """What follows a command that may start background jobs, to look at how they end."""
    if not _HAS_BACKGROUND.search(command):
        return None
    if _ENDS_IN_BACKGROUND.search(command[-_LONGEST_ENDING:]) and not _MAY_NEVER_END.search(command):
        return f"{_fragment('background')} _ab_check_jobs all"
    if _KILLS.search(command):
        return None
    return f"{_fragment('background')} _ab_check_jobs ended"


def _fragment(name: str) -> str:
    return bash.load_as_one_line(f"shell/{name}.sh")


def _call(*words: str) -> str:
    return f"{shlex.join(words)};"
