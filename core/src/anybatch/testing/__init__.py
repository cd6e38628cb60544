"""Tools for testing a backend."""

from anybatch.testing.shell import ReplayShell

__all__ = ["ReplayShell"]
