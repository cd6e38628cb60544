"""Tools for testing a backend. Only `BackendSuite` needs pytest, so it loads at its first use."""

from typing import TYPE_CHECKING

from anybatch.testing._replay.hooks import replay
from anybatch.testing._replay.shell import ReplayShell

if TYPE_CHECKING:
    from anybatch.testing._suite import BackendSuite
else:

    def __getattr__(name):
        if name != "BackendSuite":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from anybatch.testing._suite import BackendSuite

        return BackendSuite


__all__ = ["BackendSuite", "ReplayShell", "replay"]
