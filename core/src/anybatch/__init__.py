"""Write a batch job once, run it on any scheduler, and always learn how it ended.

The names here and in `anybatch.testing` are the public API. Every other module is private.
"""

from anybatch.errors import (
    AnybatchError,
    ConfigError,
    QueueFullError,
    RejectedError,
    SpecError,
    UnavailableError,
)
from anybatch.hookspecs import hookimpl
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
from anybatch.units import format_duration, format_size, parse_duration, parse_size

__all__ = [
    "Action",
    "AnybatchError",
    "Batch",
    "Capabilities",
    "ConfigError",
    "ExitInfo",
    "Handle",
    "QueueFullError",
    "RejectedError",
    "Reply",
    "Resources",
    "Shell",
    "SpecError",
    "State",
    "Status",
    "Transfer",
    "UnavailableError",
    "Usage",
    "format_duration",
    "format_size",
    "hookimpl",
    "parse_duration",
    "parse_size",
    "unknown_state",
]
