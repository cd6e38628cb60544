"""A farm's reruns follow the laptop's files, as they would at home."""

import json
import os
import shutil
from pathlib import Path

import pytest
from plugins.remote.tests.helpers import anybatch, write

pytestmark = pytest.mark.scheduler("slurm")

FARM = ["samples.csv", "--cmd", "tee {sample}.out <{sample}.in", "-o", "results.jsonl"]
FARM += ["--inputs", "{sample}.in", "--outputs", "{sample}.out"]


def test_a_farm_resumes_with_the_laptops_edits(login):
    write({"samples.csv": "sample\nA\nB 2\n", "A.in": "a", "B 2.in": "b"})
    anybatch("farm", *FARM)
    write({"A.in": "edited"})
    assert "input A.in changed" in anybatch("farm", *FARM, "--resume").stderr
    assert [Path(name).read_text() for name in ("A.out", "B 2.out")] == ["edited", "b"]
    results = [json.loads(line) for line in Path("results.jsonl").read_text().splitlines()]
    assert {each["sample"]: each["result"]["kept"] for each in results} == {"A": False, "B 2": True}


def test_a_change_to_the_project_is_a_reason_to_run_again_and_its_own_results_are_none(login):
    write({"a.dat": "1", "b.dat": "2", "jobs.txt": "cat *.dat >out/sum"})
    farm = ["farm", "jobs.txt", "--inputs", ".", "--outputs", "out/sum", "-o", "results.jsonl", "--resume"]
    anybatch(*farm)
    assert "1 done before" in anybatch(*farm).stderr
    os.remove("b.dat")
    anybatch(*farm)
    assert Path("out/sum").read_text() == "1"


def test_outputs_that_were_deleted_here_are_gone_there(login):
    farm = ["farm", "jobs.txt", "--outputs", "out"]
    for name in "ab":
        shutil.rmtree("out", ignore_errors=True)
        write({"jobs.txt": f"mkdir -p out; echo once >>out/log; touch out/{name}"})
        anybatch(*farm)
    assert sorted(os.listdir("out")) == ["b", "log"] and Path("out/log").read_text() == "once\n"


def test_an_output_that_was_edited_here_is_what_the_next_step_reads(login):
    lines = [
        {"name": "one", "cmd": "echo made >mid", "outputs": ["mid"]},
        {"name": "two", "cmd": "cp mid end", "after": "one", "inputs": ["mid"], "outputs": ["end"]},
    ]
    write({"jobs.jsonl": "\n".join(map(json.dumps, lines))})
    results = []
    for remote in ("cluster", ""):
        farm = ["farm", "jobs.jsonl", "--remote", remote, *(() if remote else ("-b", "local"))]
        anybatch(*farm)
        write({"mid": "corrected"})
        kept = [
            json.loads(line)["result"]["kept"] for line in anybatch(*farm, "--resume").stdout.splitlines()
        ]
        results.append((sorted(kept), Path("mid").read_text(), Path("end").read_text()))
    assert results[0] == results[1] and False in results[0][0]


def test_work_that_was_cleaned_before_it_was_fetched_still_arrives(login):
    write({"jobs.txt": "echo made >x"})
    farm = ["farm", "jobs.txt", "--outputs", "x", "--name", "cleaned"]
    anybatch(*farm, "--detach")
    login.run("~/.cache/anybatch/code/*/bin/python -m anybatch wait cleaned")
    assert anybatch("clean", "cleaned").stdout == "removed 1 job\n"
    assert "1 done before" in anybatch(*farm, "--resume").stderr
    assert Path("x").read_text() == "made\n"
