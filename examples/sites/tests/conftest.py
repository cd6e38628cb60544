"""A stand-in site on PATH, with one of the examples as the configuration."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from examples.sites.tests.stand_in import lsf, pbs
from examples.sites.tests.stand_in.cluster import Cluster
from tests.waiting import waiter

HERE = Path(__file__).parent


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Call it with an example's name and the stand-in's settings. It returns the `Cluster`."""
    if sys.platform != "linux":
        pytest.skip("the stand-ins read /proc")
    folder = tmp_path / "site"

    def start(example, **settings):
        (folder / "jobs").mkdir(parents=True)
        (folder / "settings").write_text(json.dumps(settings))
        (folder / "lsf.conf").write_text("LSF_UNIT_FOR_LIMITS=MB\nLSB_JOB_MEMLIMIT=y\n")
        for name in lsf.COMMANDS if example.startswith("lsf") else pbs.COMMANDS:
            argv = ["env", f"PYTHONPATH={HERE}", sys.executable, "-S", "-m", "stand_in", str(folder), name]
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("LSF_ENVDIR", str(folder))
        monkeypatch.setenv("ANYBATCH_CONFIG", str(HERE.parent / f"{example}.toml"))
        monkeypatch.chdir(tmp_path)
        return Cluster(folder)

    yield start
    if folder.exists():
        cluster = Cluster(folder)
        cluster.configure(purged=[])
        jobs = cluster.jobs().values()
        for job in jobs:
            for index in job.indices:
                cluster.kill(job, index)
        waiter(120, 0.05)(lambda: all(map(cluster.ended, jobs)))
