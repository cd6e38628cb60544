"""The inputs of each step. Its bash file declares the same names, and a test holds the two together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from anybatch._spool import bash


class Step:
    """A bash file of this folder, with a field for each of its inputs."""

    file: ClassVar[str]

    def text(self) -> str:
        """What the runner evaluates."""
        return f"{bash.assignments(self)}\n{bash.load(f'../inherited/{self.file}')}"


@dataclass(kw_only=True)
class NodeVariables(Step):
    """Tells the node's variables from the sender's, and lets the node's win."""

    file = "node_variables.sh"

    may_copy: bool
    sender_names: Sequence[str]
    sender_fingerprints: Sequence[str]
    sender_search_paths: Sequence[str]
    inherited_search_paths: Sequence[str]
    default_names: Sequence[str]
    path_variables: Sequence[str]
    host_names: Sequence[str]


@dataclass(kw_only=True)
class Launcher(Step):
    """Does through `env` and `nice` what bash cannot."""

    file = "launcher.sh"

    odd_names: Sequence[str]
    odd_values: Sequence[str]
    odd_words: Sequence[str]
    sender_odd_names: Sequence[str]
    nice: int | None
    may_lower_nice: bool


@dataclass(kw_only=True)
class CommandLimits(Step):
    """Sets for each command what would hinder the script, or what the scheduler copied from the sender."""

    file = "command_limits.sh"

    command_umask: str
    command_hard_limits: Sequence[str]
    command_soft_limits: Sequence[str]
    passed_flags: Sequence[str]
    sender_limits: Sequence[str]
    submitter_limits: Sequence[str]


@dataclass(kw_only=True)
class UnixGroup(Step):
    """Starts each command under the submitter's group."""

    file = "unix_group.sh"

    uid: int
    group: str | None


@dataclass(kw_only=True)
class LogicalFolder(Step):
    """Gives the working folder the path by which the submitter knows it."""

    file = "logical_folder.sh"

    real_folder: str
    logical_folder: str


@dataclass(kw_only=True)
class ElementId(Step):
    """Keeps the scheduler's id and the job's index from naming a sibling."""

    file = "element_id.sh"

    id_name: str
