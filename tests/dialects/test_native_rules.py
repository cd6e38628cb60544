"""What each backend tells `[limits]` and policies of its native words, and how it finds a forbidden flag."""

from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from plugins.lsf.tests import helpers as lsf
from plugins.sge.tests import test_requests as sge

from anybatch import Batch, Client, JobSpec, RejectedError, Request, Resources, Shell, SpecError
from anybatch._model.values import Command
from anybatch_htcondor import HTCondor
from anybatch_lsf import LSF
from anybatch_pbs import PBS
from anybatch_pbs._dialects import PRO
from anybatch_sge import GridEngine
from anybatch_slurm import Slurm

MIB, GIB, DAYS = 1024**2, 1024**3, timedelta(days=2)
BATCH = {"script": "", "name": "n", "token": "t00000000000", "folder": Path("/spool")}


def grid_engine():
    return sge.site({"mem": "YES", "gpu": "JOB"}, {"smp": "$pe_slots"})


BACKENDS = {
    "slurm": lambda: Slurm(Shell()),
    "pbs": lambda: PBS(Shell()),
    "htcondor": lambda: HTCondor(Shell()),
    "lsf": lambda: lsf.backend()[0],
    "sge": grid_engine,
}


@pytest.mark.parametrize(
    ("backend", "fields", "native", "expected"),
    [
        ("slurm", {}, "--time=2-0", {"time": DAYS}),
        ("slurm", {}, "-t 1 -Ot2-0", {"time": DAYS}),
        ("slurm", {}, "--time=UNLIMITED --mem=0 --exclusive", {"time": None, "memory": None, "cpus": None}),
        ("slurm", {}, "--exclusive=user --qos=high", {}),
        ("slurm", {}, "--part long -A x --nice=-5", {"queue": "long", "account": "x", "priority": 5}),
        ("slurm", {"cpus": 8}, "--mem-per-c=2G --tmp=3", {"memory": 16 * GIB, "disk": 3 * MIB}),
        (
            "slurm",
            {"cpus": 4},
            "-N2-4 -n16",
            {"nodes": 4, "ranks": 16, "ranks_per_node": 4, "cpus": 16, "cpus_per_rank": 4},
        ),
        ("slurm", {}, "--gres=lustre:9,gpu:a100:4 --mem-per-gpu=1G", {"gpus": 4, "memory": 4 * GIB}),
        ("slurm", {}, "--tres-per-task=cpu=6,gres/gpu=2", {"gpus": 2, "cpus": 6, "cpus_per_rank": 6}),
        ("sge", {}, "-l h_rt=48:0:0 -q long -soft -l mem=9T", {"time": DAYS, "queue": "long"}),
        ("sge", {}, "-pe smp 2-8 -l mem=1G,gpu=2", {"cpus": 8, "memory": 8 * GIB, "gpus": 2}),
        ("sge", {}, "-pe s* 2- -l h_rt=INFINITY", {"cpus": None, "time": None}),
        ("sge", {"ranks": 8, "memory": GIB}, None, {"cpus": 8, "ranks_per_node": 8, "memory": 8 * GIB}),
        ("pbs", {}, "-l walltime=48:00:00,place=scatter:excl", {"time": DAYS, "cpus": None}),
        (
            "pbs",
            {},
            "-l select=1:ncpus=2:mem=9gb+3:ncpus=64:ngpus=1",
            {"nodes": 4, "ranks": 4, "cpus": 64, "memory": 9 * GIB, "gpus": 1},
        ),
        (
            "pbs",
            {},
            "-l nodes=n1+2:ppn=8 -lpmem=1gb -q long",
            {"nodes": 3, "ranks": 3, "cpus": 8, "memory": 8 * GIB, "queue": "long"},
        ),
        ("pbs", {"cpus": 1}, [":ngpus=4"], {"gpus": 4}),
        ("lsf", {}, "-W 48:00 -x -q long", {"time": DAYS, "cpus": None, "queue": "long"}),
        (
            "lsf",
            {},
            "-n 4,16 -R span[ptile=8] -M 2GB",
            {"ranks": 16, "cpus": 8, "nodes": 2, "memory": 2 * GIB},
        ),
        ("lsf", {"cpus": 2}, "-R rusage[mem=512/task] -gpu num=3", {"memory": GIB, "gpus": 3}),
        ("htcondor", {}, ["request_memory = 2 GB", "+RequestCpus = 9"], {"memory": 2 * GIB, "cpus": 9}),
        (
            "htcondor",
            {},
            {"RequestMemory": "MemoryUsage * 2", "allowed_job_duration": 172800},
            {"memory": None, "time": DAYS},
        ),
    ],
)
def test_what_native_words_come_to(backend, fields, native, expected):
    assert BACKENDS[backend]().interpret(Request(Resources(**fields), native)) == expected


def forbidding(program, flag):
    return Shell(commands={program: Command(forbidden_flags=[flag])})


@pytest.mark.parametrize(
    ("flag", "native"),
    [
        ("--mail-type", "--mail-type=END"),
        ("--mail-type", "--mail-ty END"),
        ("--qos", "-Oqhigh"),
        ("--qos=high", "-q high"),
        ("-C", "--constraint=big"),
        ("--container-image", "--container-im=x"),
    ],
)
def test_sbatch_has_no_way_round_a_forbidden_flag(flag, native):
    with pytest.raises(RejectedError, match=f"forbids sbatch {flag}"):
        Slurm(forbidding("sbatch", flag)).preview(Batch(**BATCH, native=native))


def test_a_whole_name_is_not_the_start_of_a_forbidden_one():
    assert "--mem=1G" in Slurm(forbidding("sbatch", "--mem-per-cpu")).preview(
        Batch(**BATCH, native="--mem=1G")
    )


@pytest.mark.parametrize("native", ["--arr=1-3", "-Oa1-3", "--job=x", "--wra=true", "-HW"])
def test_sbatch_has_no_way_round_a_flag_that_anybatch_relies_on(native):
    with pytest.raises(SpecError, match="would conflict with anybatch"):
        Slurm(Shell()).preview(Batch(**BATCH, native=native))


def test_the_other_previews_refuse_a_forbidden_flag(monkeypatch):
    monkeypatch.setattr(PBS, "_site", lambda _: SimpleNamespace(dialect=PRO))
    bsub = LSF(forbidding("bsub", "-u"))
    bsub._cluster._cached_site = lsf.VOLCLAVA
    for backend, native in [
        (PBS(forbidding("qsub", "-M")), "-VM me"),
        (GridEngine(forbidding("qsub", "-M")), "-M me"),
        (bsub, "-u me"),
    ]:
        with pytest.raises(RejectedError, match="this site forbids"):
            backend.preview(Batch(**BATCH, native=native))


@pytest.mark.scheduler("slurm")
@pytest.mark.parametrize(
    ("native", "refusal"),
    [
        ("--time=2-0", "time 2d, above the limit of 1h"),
        ("--exclusive", "cpus without a bound"),
        ("--mail-ty=END", "forbids sbatch --mail-type"),
        ("--arr=1-3", "use a group of jobs"),
    ],
)
def test_a_dry_run_says_what_a_submit_to_slurm_does(native, refusal, tmp_path):
    rules = {"commands": {"sbatch": {"forbidden_flags": ["--mail-type"]}}}
    client = Client("slurm", config={"limits": {"time": "1h", "cpus": 8}, "scheduler": rules})
    (script := tmp_path / "job.sh").write_text(f"#!/bin/sh\n#SBATCH {native}\n")
    specs = [JobSpec("true", native={"slurm": native})]
    if "--arr" not in native:
        specs.append(JobSpec([str(script)], directives="auto"))
    for spec in specs:
        for call in (client.preview, client.submit_many):
            with pytest.raises((RejectedError, SpecError), match=refusal.replace(",", "(,| is)")):
                call([spec])
