"""`Caption`, with which a tool says how its jobs are shown."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Caption:
    """How the commands show a job that a tool has made, and how a person can name it.

    Attributes:
        tag: Tells it from the others of its name. With the tag `S17`, `align.S17` stands for it.
        command: Shown in place of its command, which may be full of the tool's own details.
        hidden: It is a barrier that the tool needs, and no name, group or count includes it.
    """

    tag: str | None = None
    command: str | None = None
    hidden: bool = False
