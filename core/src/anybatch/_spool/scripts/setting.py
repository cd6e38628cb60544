"""What a job script with directives finds around it: its scheduler's variables, and its output files."""

import json
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from anybatch._model import ranks
from anybatch._spool.group_folder import IndexRange

_BASE_OF_IDS = 36
# runner/directives.sh fills these in, where it finds one between two marks.
_ON_THE_NODE = ("host", "hosts", "rank_hosts", "host_counts", "host_file", "host_count_file")
_MARK = "\x1f"


@dataclass(frozen=True, kw_only=True)
class Setting:
    """It is kept beside the script's copy. `anybatch.Reading` describes the templates.

    Attributes:
        interpreter: Replaces the `#!` line.
        variables: Templates, or `None` to unset one.
        streams: Templates for the `stdout` and `stderr` that no field can name. The job's files in the spool
            become links to these.
        appends: Whether its streams are appended to.
        is_own: It runs on the scheduler that it was written for.
        submit: The values of `user`, `submit_dir` and `submit_host`.
    """

    interpreter: Sequence[str] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)
    streams: Mapping[str, str] = field(default_factory=dict)
    appends: bool = False
    is_own: bool = False
    is_array: bool = False
    submit: Mapping[str, str] = field(default_factory=dict)

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, stored: str) -> "Setting":
        return cls(**json.loads(stored))

    def values(
        self, job_id: str, index: int, fields: Mapping[str, Any], indices: IndexRange | None
    ) -> dict[str, Any]:
        """What each placeholder stands for in one job."""
        if not (self.is_array and indices):
            indices = IndexRange(0, 0, 1, 1)
        count, each = ranks.count(fields), ranks.cpus_of_each(fields)
        return {
            **self.submit,
            **{name: _OnNode(name) for name in _ON_THE_NODE},
            **{name: fields.get(name, "") for name in ("name", "queue", "account", "cwd")},
            "job_id": _OnNode("job_id"),
            "array_id": number(job_id, 0) if self.is_array else _OnNode("job_id"),
            "index": index if self.is_array else 0,
            "first_index": indices.first,
            "last_index": indices.last,
            "index_step": indices.step or 1,
            "array_size": indices.count,
            "nodes": _OnNode("nodes"),
            "ranks": count,
            "ranks_per_node": fields.get("ranks_per_node") or _OnNode("ranks_here"),
            "cpus_per_rank": each,
            "cpus": _OnNode("cpus") if "ranks" in fields else fields.get("cpus", 1),
            "total_cpus": count * each,
        }


class _OnNode:
    """A value that only the node knows. Of a format, only the width of a zero-padded number is kept."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __format__(self, width: str) -> str:
        return f"{_MARK}{self._name}:{width if width.isdecimal() else ''}{_MARK}"


def number(job_id: str, index: int) -> int:
    """A job's id for scripts that calculate with it. It is above 600 million, where no scheduler counts."""
    return int(job_id.partition(".")[0], _BASE_OF_IDS) + index


def group_of(numbered: int) -> str:
    """The id of the group whose job 0 has this `number`."""
    digits = ""
    while numbered:
        numbered, digit = divmod(numbered, _BASE_OF_IDS)
        digits = (string.digits + string.ascii_lowercase)[digit] + digits
    return digits


def fill(template: str, values: Mapping[str, Any]) -> str:
    """Like `str.format`, but a placeholder is only ever a name."""
    return "".join(
        text.replace(_MARK, "") + ("" if name is None else _formatted(values[name], width or ""))
        for text, name, width, _ in string.Formatter().parse(template)
    )


def may_become(filled: str, text: str) -> bool:
    """Whether the node could make this text of what `fill` returned."""
    if _MARK not in filled:
        return filled == text
    return re.fullmatch(".*".join(map(re.escape, filled.split(_MARK)[::2])), text) is not None


def _formatted(value: object, width: str) -> str:
    return value.replace(_MARK, "") if isinstance(value, str) else format(value, width)


def placeholders(template: str) -> set[str]:
    """Those in a template, each with its width if it has one: `index:04`."""
    parts = string.Formatter().parse(template)
    return {f"{name}:{width}" if width else name for _, name, width, _ in parts if name is not None}
