"""What a backend says of the process that its scheduler starts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

ArrayValue = Literal["index", "first", "last", "step", "count", "id"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Inheritance:
    """What a scheduler gives a job's script, so that the core can tell it from what the job inherits.

    Attributes:
        on_submit_host: Jobs run on the host that submits them, and the scheduler adds nothing of a node's.
            So they inherit its display, all its limits, and its GPUs unless they ask for some.
        copies_variables: Whether the scheduler may hand the script the variables of the process that calls
            `submit`. The script then drops each that has that process's value, and likewise each limit.
        default_variables: Shell patterns for the variables that the scheduler sets only for want of the
            submitter's. For any other, the node's value wins.
        passes_limits: The resource limits that the scheduler copies from the process that calls `submit`,
            such as `"STACK"` for `RLIMIT_STACK`.
        id_variable: The variable with a job's id. A submitter that lacks it is in no job, so its
            `Capabilities.job_variables` are its own, and are inherited.
        folder_variable: The variable with the folder that a job was submitted from. A job gets its
            submitter's, whichever client sends it and wherever the scheduler's command runs.
        array_variables: The variables that describe an array, each with what it holds. A job gets the
            values of its own group. So `"id"` is the group's id, by which no command names a
            sibling. One with `None` is removed.
        elements_share_id: An array's elements all have its id, and commands name one by id and index. If
            a job's index is not its element's, the id is changed so that the pair names no sibling. A job
            on several nodes keeps both as they are, since the scheduler's launcher reads them.
    """

    on_submit_host: bool = False
    copies_variables: bool = True
    default_variables: Collection[str] = ()
    passes_limits: Collection[str] = ()
    id_variable: str | None = None
    folder_variable: str | None = None
    array_variables: Mapping[str, ArrayValue | None] | None = None
    elements_share_id: bool = False
