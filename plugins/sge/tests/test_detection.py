"""Grid Engine, PBS and Slurm all offer a qsub. Grid Engine's commands are real; the others stand in."""

import os
import shutil
from pathlib import Path

import pytest

from anybatch import Client, ConfigError

pytestmark = pytest.mark.scheduler("sge")

# What OpenPBS 23.06 answers. Its qsub submits a job when it is given -help.
PBS_QSTAT = """case $1 in
--version) echo 'pbs_version = 23.06.06' ;;
-B) printf 'Server: pbs01\\n    server_state = Active\\n\\n' ;;
*) echo "qstat: invalid option -- 'h'" >&2; exit 2 ;;
esac"""
SUBMITS = 'echo "$0 $*" >>"${0%/*}/../submitted"'


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    """Makes PATH of the named schedulers' folders, and checks afterwards that nothing was submitted."""
    pytest.importorskip("anybatch_pbs")
    pytest.importorskip("anybatch_slurm")
    real = Path(shutil.which("qconf")).parent
    folders = {
        "sge": {"qsub": SUBMITS} | {name: f'exec {real / name} "$@"' for name in ("qstat", "qconf")},
        "pbs": {"qsub": SUBMITS, "qstat": PBS_QSTAT},
        "slurm": {"sbatch": SUBMITS, "squeue": "exit 1", "qsub": SUBMITS, "qstat": "exit 1"},
        "tools": {name: f'exec {shutil.which(name)} "$@"' for name in ("sh", "bash", "cat", "head")},
    }
    for folder, programs in folders.items():
        (tmp_path / folder).mkdir()
        for name, body in programs.items():
            (tmp_path / folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / folder / name).chmod(0o755)

    def on_path(order):
        monkeypatch.setenv(
            "PATH", os.pathsep.join(str(tmp_path / name) for name in [*order.split(), "tools"])
        )

    yield on_path
    assert not (tmp_path / "submitted").exists()


@pytest.mark.parametrize(
    ("order", "backend"),
    [
        ("sge", "sge"),
        ("sge pbs", "sge"),
        ("pbs sge", "pbs"),
        ("slurm sge pbs", "slurm"),
        ("slurm pbs sge", "slurm"),
    ],
)
def test_the_owner_of_the_first_qsub_is_picked(on_path, order, backend):
    on_path(order)
    assert Client().backend == backend


@pytest.mark.parametrize(
    ("order", "both"), [("sge pbs slurm", "sge and slurm"), ("pbs slurm sge", "pbs and slurm")]
)
def test_two_usable_schedulers_are_an_error(on_path, order, both):
    on_path(order)
    with pytest.raises(ConfigError, match=both):
        _ = Client().backend
