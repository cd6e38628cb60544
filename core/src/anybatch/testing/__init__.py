"""Tools for testing a backend."""

from anybatch.testing.rerun import replay
from anybatch.testing.shell import ReplayShell

__all__ = ["ReplayShell", "replay"]
