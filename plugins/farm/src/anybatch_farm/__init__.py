"""Run a file of jobs, or a command for each row of a sheet, on any scheduler."""

from anybatch_farm._api import run

__all__ = ["run"]
