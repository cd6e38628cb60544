"""Write a batch job once, run it on any scheduler, and always learn how it ended.

The names here, in `anybatch.cli` and in `anybatch.testing` are the public API. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING

from anybatch._model.caption import Caption
from anybatch._model.directives import Dependency, Directive, Reading, Script, ScriptLine
from anybatch._model.inheritance import Inheritance
from anybatch._model.log import unknown_state
from anybatch._model.spec import JobSpec
from anybatch._model.text import decode_text
from anybatch._model.units import format_duration, format_size, parse_duration, parse_size
from anybatch._model.values import (
    Action,
    Batch,
    Capabilities,
    Defaults,
    ExitInfo,
    Handle,
    Request,
    Resources,
    State,
    Status,
    Transfer,
    Usage,
)
from anybatch._plugins.shell import Reply, Shell
from anybatch.errors import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    SpecError,
    UnavailableError,
    UnknownParentError,
    UnreadableError,
)
from anybatch.hookspecs import hookimpl

# These load at their first use, since a backend needs none of them, nor the engine and sqlite3 behind them.
# A name stands here, in the imports below for type checkers and the manual, and in `__all__`.
_LAZY = {
    "Attempt": "anybatch._client.snapshots",
    "Client": "anybatch._client.client",
    "Job": "anybatch._client.job",
    "Problem": "anybatch._engine.problems",
    "Receipt": "anybatch._client.receipts",
    "Remote": "anybatch._client.remote",
    "Snapshot": "anybatch._client.snapshots",
    "Submitter": "anybatch._spool.submitter",
    "Watch": "anybatch._client.watch",
    "script_of": "anybatch._client.remote",
}

if TYPE_CHECKING:
    from anybatch._client.client import Client
    from anybatch._client.job import Job
    from anybatch._client.receipts import Receipt
    from anybatch._client.remote import Remote, script_of
    from anybatch._client.snapshots import Attempt, Snapshot
    from anybatch._client.watch import Watch
    from anybatch._engine.problems import Problem
    from anybatch._spool.submitter import Submitter
else:  # hidden from type checkers, which would then accept any name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "Action",
    "AnybatchError",
    "ArrayTooLargeError",
    "Attempt",
    "Batch",
    "Capabilities",
    "Caption",
    "Client",
    "ConfigError",
    "Defaults",
    "Dependency",
    "Directive",
    "ExitInfo",
    "Handle",
    "Inheritance",
    "Job",
    "JobSpec",
    "Problem",
    "QueueClosedError",
    "QueueFullError",
    "Reading",
    "Receipt",
    "RejectedError",
    "Remote",
    "Reply",
    "Request",
    "Resources",
    "Script",
    "ScriptLine",
    "Shell",
    "Snapshot",
    "SpecError",
    "State",
    "Status",
    "Submitter",
    "Transfer",
    "UnavailableError",
    "UnknownParentError",
    "UnreadableError",
    "Usage",
    "Watch",
    "decode_text",
    "format_duration",
    "format_size",
    "hookimpl",
    "parse_duration",
    "parse_size",
    "script_of",
    "unknown_state",
]
