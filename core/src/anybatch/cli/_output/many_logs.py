"""Prints the output of several jobs, each file under a heading."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from anybatch._client.snapshots import Snapshot
from anybatch._model.values import State
from anybatch.cli._output.file_copy import FileCopy
from anybatch.cli._output.states import UNSUCCESSFUL, sentence, tally
from anybatch.cli._output.text import echo, safe_text, say


def print_logs(jobs: Iterable[Snapshot], streams: Sequence[str], tail: int | None) -> None:
    """Jobs with no output are only counted, unless they ran and did not succeed."""
    silent: Counter[State] = Counter()
    for job in jobs:
        files = _files_with_text(job, streams)
        for path, stream in files.items():
            _heading(job, stream)
            copy = FileCopy(sys.stdout, tail)
            copy.copy_new(path, is_complete=True)
            copy.end_line()
        if not files and job.started and job.state in UNSUCCESSFUL:
            _heading(job, "no output")
        elif not files:
            silent[job.state] += 1
    if silent:
        say(f"no output from {tally(silent)}")


def _files_with_text(job: Snapshot, streams: Sequence[str]) -> dict[Path, str]:
    """Each with the name of its stream. Until a job starts, a file that it names is an older job's."""
    files: dict[Path, str] = {}
    for stream in streams if job.started else ():
        path: Path = getattr(job, stream)
        if path.is_file() and path.stat().st_size:
            files.setdefault(path, stream)
    return files


def _heading(job: Snapshot, what: str) -> None:
    state = sentence(job) if job.state in UNSUCCESSFUL else job.state
    echo([click.style(safe_text(f"==> {job.id} ({job.title}) {state}; {what} <=="), bold=True)])
