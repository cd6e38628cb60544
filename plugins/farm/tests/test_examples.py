"""The farms in examples/, on the local backend."""

import shutil
from pathlib import Path

from plugins.farm.tests.helpers import farm, items, states

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(name, here, *args):
    shutil.copytree(EXAMPLES / name, here, dirs_exist_ok=True)
    ran = farm(*args)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_sheet(here):
    assert states(run("sheet", here, "samples.csv", "--steps", "steps.toml")) == ["succeeded"] * 10
    assert (here / "gc.csv").read_text() == "007,6\nliver 2,3\no'brien,8\n"


def test_graph(here):
    assert states(run("graph", here, "jobs.jsonl")) == ["succeeded"] * 5
    assert (here / "sum.txt").read_text() == "5050\n"
    assert not (here / "work").exists()


def test_checkpoint(here):
    (job,) = items(run("checkpoint", here, "jobs.jsonl"))
    assert job["result"]["attempts"] > 1
    assert (here / "sum.txt").read_text() == "55\n"
    added = [int(line.split()[-1]) for line in (here / "progress.txt").read_text().splitlines()]
    assert added == list(range(1, 11))
