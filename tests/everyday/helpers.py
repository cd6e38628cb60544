from pathlib import Path

import pytest

COUNT_RUN = "echo run >>$ANYBATCH_INDEX.runs"

on_local = pytest.mark.parametrize("user", ["local"], indirect=True)
on_slurm = pytest.mark.parametrize(
    "user", [pytest.param("slurm", marks=pytest.mark.scheduler("slurm"))], indirect=True
)


def runs():
    """How often each index has run."""
    return {int(path.stem): len(path.read_text().split()) for path in Path().glob("*.runs")}


def script(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)
    return path


def install_policy(folder, source):
    """A policy with this source, for whoever has the folder on PYTHONPATH."""
    (info := folder / "rules-1.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rules\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[anybatch.policies]\nrules = rules:Rules\n")
    (folder / "rules.py").write_text(source)
