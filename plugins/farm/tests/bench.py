"""Runs the commands in this process, on a simulated scheduler whose jobs run when the test lets them."""

import contextlib
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from core.tests.sim import BACKENDS, installed, simulated, until

from anybatch import Client
from anybatch.cli import main
from anybatch_farm._run.batch import Batch

_CONFIG = 'backend = "sim"\n[scheduler]\npoll_interval = "0.004s"\ngrace = "0.02s"\nkeeper = false\n'


@dataclass
class Said:
    status: int
    out: str
    err: str

    @property
    def results(self):
        return [json.loads(line)["result"] for line in self.out.splitlines()]

    @property
    def reasons(self):
        """Those of a dry run, by job."""
        lines = self.out.partition("and why:\n")[2].splitlines()
        return dict(line.split(": ", 1) for line in lines)


class Bench:
    def __init__(self, sim):
        self.sim = sim
        self.client = Client()

    def anybatch(self, *words, stdin=""):
        with (
            contextlib.redirect_stdout(out := io.StringIO()),
            contextlib.redirect_stderr(err := io.StringIO()),
            mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        ):
            try:
                main(words)
            except SystemExit as end:
                status = end.code
        return Said(status, out.getvalue(), err.getvalue())

    def farm(self, *words, status=0, **options):
        said = self.anybatch("farm", *words, **options)
        assert status in (None, said.status), said.err
        return said

    def run_jobs(self):
        """Let all that can start run to its end, after all that has started."""
        for element in self.sim.live():
            if element.process:
                self.sim.finish(element)
        self.sim.run_all()

    def settle(self):
        def all_ended():
            self.run_jobs()
            self.client.poll()
            return not self.client.jobs(state=["pending", "running"])

        until(all_ended)


def take_runs():
    """The words that jobs have added to the file `runs` since the last call."""
    path = Path("runs")
    words = sorted(path.read_text().split()) if path.exists() else []
    path.unlink(missing_ok=True)
    return words


@contextlib.contextmanager
def bench(home):
    """A farm that waits for its jobs lets them run."""
    (home / "config.toml").write_text(_CONFIG)
    (home / "work").mkdir()
    variables = {"ANYBATCH_CONFIG": str(home / "config.toml"), "ANYBATCH_STATE_DIR": str(home / "state")}
    collect = Batch.collect
    with (
        simulated() as sim,
        installed(backends=BACKENDS, commands={"farm": "anybatch_farm._cli:farm"}),
        mock.patch.dict(os.environ, variables, ANYBATCH_SPOOL_DIR=str(home / "spool")),
        mock.patch.object(Batch, "collect", lambda batch: made.run_jobs() or collect(batch)),
        mock.patch("anybatch_farm._run.batch._COLLECT_SECONDS", 0.01),
        contextlib.chdir(home / "work"),
    ):
        yield (made := Bench(sim))
