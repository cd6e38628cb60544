"""Tools for testing a backend. Only `BackendSuite` needs pytest."""

from typing import TYPE_CHECKING

from anybatch.testing.rerun import replay
from anybatch.testing.shell import ReplayShell

if TYPE_CHECKING:
    from anybatch.testing.suite import BackendSuite
else:

    def __getattr__(name):
        if name != "BackendSuite":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from anybatch.testing.suite import BackendSuite

        return BackendSuite


__all__ = ["BackendSuite", "ReplayShell", "replay"]
