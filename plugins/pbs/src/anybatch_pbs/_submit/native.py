"""Read the user's own `qsub` options, and refuse those that would undo ours."""

import getopt
import re
from collections.abc import Iterable
from dataclasses import dataclass

from anybatch import SpecError, UnknownParentError
from anybatch_pbs._dialects import Dialect

# Each with the reason.
_FORBIDDEN = {
    "-N": "jobs are found by their name; use name",
    "-r": "use restartable",
    "-o": "use stdout",
    "-e": "use stderr",
    "-j": "use join_output",
    "-I": "a batch job is not interactive",
    "-i": "Torque would hide the rest of the array; use max_running",
    "-z": "the job's id is needed",
    "-W block": "the submit would not return",
}
# We set these too, and the user's later word may win.
_OVERRIDABLE = frozenset({"-m", "-S", "-l place"})


@dataclass(frozen=True, slots=True)
class Flag:
    """One option of `qsub` with its value."""

    name: str
    value: str

    @property
    def settings(self) -> list[str]:
        """What it sets, such as `-P`. `-l` and `-W` can set several things, such as `-l walltime`."""
        if self.name not in ("-l", "-W"):
            return [self.name]
        keys = [part.partition("=")[0].strip() for part in self.value.split(",")]
        return [f"{self.name} {key}" for key in keys]


@dataclass(frozen=True, slots=True)
class Native:
    """A batch's `native` value.

    Attributes:
        per_node: What is added to each node's request, such as `:arch=linux`, or `""`.
        words: The options for `qsub`.
        settings: What those set, as in `Flag.settings`.
    """

    per_node: str
    words: list[str]
    settings: list[str]


def parse(words: list[str], dialect: Dialect) -> Native:
    """Sort the user's words. Raise `SpecError` for one that `qsub` would misread."""
    per_node = "".join(word for word in words if word.startswith(":"))
    if re.search(r"[\s,+]", per_node):
        raise SpecError(f"native for pbs: {per_node!r} must be like ':name=value', with no space, ',' or '+'")
    qsub_words = [word for word in words if not word.startswith(":")]
    try:
        pairs, operands = getopt.getopt(qsub_words, dialect.qsub_options)
    except getopt.GetoptError as error:
        raise SpecError(f"native for pbs: qsub's {error}") from None
    if operands or "--" in qsub_words:
        word = operands[0] if operands else "--"
        raise SpecError(f"native for pbs: {word!r} is no option, and qsub would run it in place of the job")
    return Native(per_node, qsub_words, _settings(Flag(name, value) for name, value in pairs))


def check_conflicts(native: Native, our_flags: Iterable[Flag], dialect: Dialect) -> None:
    """Refuse a native option that would undo one of ours: of two, `qsub` takes the last in silence."""
    forbidden = _FORBIDDEN | {dialect.array_flag: "submit a group"}
    ours = set(_settings(our_flags)) - _OVERRIDABLE
    for setting in native.settings:
        if setting in forbidden:
            raise SpecError(f"native for pbs cannot hold {setting}: {forbidden[setting]}")
        if setting not in ours:
            continue
        message = f"native for pbs holds {setting}, which the job's fields also set: drop one"
        if setting == "-W depend":  # the client can wait for the job's parents, and leave the option free
            raise UnknownParentError(message)
        if setting in ("-l select", "-l nodes"):
            message += ", or add to it with a word like ':name=value'"
        raise SpecError(message)


def _settings(flags: Iterable[Flag]) -> list[str]:
    return [setting for flag in flags for setting in flag.settings]
