"""The `anybatch` command, and what a command plugin may use.

A command plugin is a click command under the entry point group `anybatch.commands`. An `AnybatchError`
or a `TimeoutError` that it raises becomes a one-line message and the exit status 2 or 3.
"""

from anybatch.cli._field_options import job_options
from anybatch.cli._main import main
from anybatch.cli._options import client_options
from anybatch.cli._output.text import safe_text

__all__ = ["client_options", "job_options", "main", "safe_text"]
