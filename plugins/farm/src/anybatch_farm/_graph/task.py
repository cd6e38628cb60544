"""One job of a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, slots=True)
class Task:
    """One job of a file, before it becomes a `JobSpec`.

    Attributes:
        line: The line on which it is written. A step that runs once has none.
        item: The object or the row that comes back with the result.
        own: The fields that the file gives it, unchecked, without `after` and `after_any`.
        parents: The tasks that it waits for: True if one must succeed, False if it only has to end.
        error: Why it is no valid job.
        step: Its step, in a sheet.
        tag: What tells it from the other jobs of its step: its row's key, such as `S17`.
        shown: Its command as a person would have typed it, if that is not `own["command"]`.
        is_row: It comes from a sheet, so `item` does not show its command.
        hidden: It is a barrier made by `all_of`, and has no result.
        index: Its place among the file's jobs.
        key: What `--resume` knows it by: see `_resume/keys.py`.
    """

    line: int | None
    item: Mapping[str, Any]
    own: dict[str, Any]
    parents: "dict[Task, bool]" = field(default_factory=dict, repr=False)
    error: str | None = None
    step: str | None = None
    tag: str | None = None
    shown: str | None = None
    is_row: bool = False
    hidden: bool = False
    index: int = 0
    key: str = ""

    @property
    def where(self) -> str:
        """How a message names it, such as `line 3, step align`."""
        parts = []
        if self.line:
            parts.append(f"line {self.line}")
        if self.step:
            parts.append(f"step {self.step}")
        return ", ".join(parts)


def all_of(tasks: list[Task], name: str, *, must_succeed: bool) -> Task:
    """Return one parent that stands for all of these, so that N children need N edges and not N times M."""
    if len(tasks) == 1:
        return tasks[0]
    return Task(
        line=None,
        item={},
        own={"command": None, "name": name},
        parents=dict.fromkeys(tasks, must_succeed),
        hidden=True,
    )
