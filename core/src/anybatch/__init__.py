"""Write a batch job once, run it on any scheduler, and always learn how it ended.

The names here and in `anybatch.testing` are the public API. Every other module is private.
"""

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._client.snapshots import Attempt, Snapshot
from anybatch._model.log import unknown_state
from anybatch._model.spec import JobSpec
from anybatch._model.text import decode_text
from anybatch._model.units import format_duration, format_size, parse_duration, parse_size
from anybatch._model.values import (
    Action,
    Batch,
    Capabilities,
    ExitInfo,
    Handle,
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

__all__ = [
    "Action",
    "AnybatchError",
    "ArrayTooLargeError",
    "Attempt",
    "Batch",
    "Capabilities",
    "Client",
    "ConfigError",
    "ExitInfo",
    "Handle",
    "Job",
    "JobSpec",
    "QueueClosedError",
    "QueueFullError",
    "RejectedError",
    "Reply",
    "Resources",
    "Shell",
    "Snapshot",
    "SpecError",
    "State",
    "Status",
    "Transfer",
    "UnavailableError",
    "UnknownParentError",
    "UnreadableError",
    "Usage",
    "decode_text",
    "format_duration",
    "format_size",
    "hookimpl",
    "parse_duration",
    "parse_size",
    "unknown_state",
]
