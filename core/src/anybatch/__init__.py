"""Write a batch job once, run it on any scheduler, and always learn how it ended.

The names here and in `anybatch.testing` are the public API. Every other module is private.
"""

from anybatch.client import Client
from anybatch.errors import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    SpecError,
    UnavailableError,
    UnreadableError,
)
from anybatch.hookspecs import hookimpl
from anybatch.job import Job
from anybatch.log import unknown_state
from anybatch.model import (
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
from anybatch.shell import Reply, Shell
from anybatch.spec import JobSpec
from anybatch.units import format_duration, format_size, parse_duration, parse_size
from anybatch.views import Attempt, Snapshot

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
    "UnreadableError",
    "Usage",
    "format_duration",
    "format_size",
    "hookimpl",
    "parse_duration",
    "parse_size",
    "unknown_state",
]
