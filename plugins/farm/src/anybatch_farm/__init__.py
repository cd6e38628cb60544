"""Run a file of jobs, or a command for each row of a sheet, on any scheduler.

`_input` reads files into a `_graph` of tasks, `_resume` says which of them have to run, and `_run` submits
and follows those. `_cli` and `_api` are the two ways in.
"""

from anybatch_farm._api import run

__all__ = ["run"]
