"""SBATCH_* variables are defaults: above the configuration's, and beneath the job's own request."""

import os
import re
import shlex
import subprocess
from datetime import timedelta

import pytest
from plugins.slurm.tests.helpers import output, quick_client

from anybatch import Client, JobSpec, RejectedError, SpecError, State
from anybatch_slurm import _defaults

real = pytest.mark.scheduler("slurm")


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def export(settings):
        for setting in settings.split():
            monkeypatch.setenv(*setting.split("=", 1))

    return export


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Enough of a cluster for a dry run."""
    (tmp_path / "slurm.conf").write_text("ClusterName=alpha\n")
    (tmp_path / "sbatch").write_text("#!/bin/sh\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def sent(config=(), **fields):
    """The flags of a dry run, up to those that every job has."""
    text = Client("slurm", config=dict(config)).preview([JobSpec("true", **fields)])
    words = shlex.split(re.search("^sbatch (.*)", text, re.MULTILINE)[1])
    return " ".join(words[: words.index("--parsable")])


def native(value):
    return {"native": {"slurm": value}}


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    ("configured", "variables", "own", "flags"),
    [
        ({"queue": "c", "account": "c"}, "SBATCH_PARTITION=e", {}, "--partition=e --account=c"),
        ({}, "SBATCH_PARTITION=e SBATCH_ACCOUNT=e", {"queue": "o"}, "--partition=o --account=e"),
        ({"queue": "c"}, "SBATCH_PARTITION= SBATCH_QOS=", {}, "--partition=c"),
        ({}, "SBATCH_PARTITION=e", native(["-p", "o"]), "-po"),
        (native(["-p c", "--nice=1"]), "SBATCH_PARTITION=e", {}, "--partition=e --nice=1"),
        (native(["--qos=c", "-H"]), "SBATCH_QOS=e", native(["-n2"]), "-H --qos=e -n2"),
        (native(["-H"]), "SBATCH_QOS=e", native("-n2 -N1"), "--qos=e -n2 -N1"),
        ({}, "SBATCH_QOS=e", native(["--qos o"]), "--qos=o"),
        ({"time": "1h"}, "SBATCH_TIMELIMIT=UNLIMITED", {}, "--time=UNLIMITED"),
        ({}, "SBATCH_MEM_PER_NODE=300", {}, "--mem=300M"),
        ({"memory": "1G"}, "SBATCH_MEM_PER_NODE=0", {}, "--mem=0"),
        ({"memory": "1G"}, "SBATCH_MEM_PER_CPU=9M", {}, "--mem-per-cpu=9M"),
        ({}, "SBATCH_MEM_PER_CPU=9M", {"memory": "1G"}, "--mem=1024M"),
        ({}, "SBATCH_MEM_PER_CPU=9M", native(["--mem=1G"]), "--mem=1G"),
        (native(["--mem-per-cpu=9M"]), "SBATCH_MEM_PER_NODE=2G", {}, "--mem=2048M"),
        ({"gpus": "k80:1"}, "SBATCH_GRES=gpu:2", {}, "--gres=gpu:2"),
        ({}, "SBATCH_GRES=gpu", {}, "--gres=gpu:1"),
        ({}, "SBATCH_GPUS_PER_NODE=a100:2", {}, "--gres=gpu:a100:2"),
        ({}, "SBATCH_GRES=gpu:2,disk:1", {"gpus": 1}, "--gres=gpu:1 --gres=disk:1,gpu:1"),
        ({}, "SBATCH_GPUS=2", {"gpus": 0}, ""),
        ({}, "SBATCH_CPUS_PER_GPU=4", {"cpus": 2}, "--cpus-per-task=2"),
        ({}, "SBATCH_EXCLUSIVE= SBATCH_OVERCOMMIT=0 SBATCH_SPREAD_JOB=yes", {}, "--exclusive --spread-job"),
        ({}, "SBATCH_EXCLUSIVE=user", native(["--oversubscribe"]), "--oversubscribe"),
        ({}, "SBATCH_REQ_SWITCH=1 SBATCH_WAIT4SWITCH=5", {}, "--switches=1@5"),
        ({}, "SBATCH_SEGMENT_SIZE=2 SBATCH_CONTAINER_TYPE=oci", {}, "--container-type=oci --segment=2"),
        ({}, "SBATCH_CONSOLIDATE_SEGMENTS=1 SBATCH_SPREAD_SEGMENTS=no", {}, "--consolidate-segments"),
        ({}, "SBATCH_CONSOLIDATE_SEGMENTS=0 SBATCH_SPREAD_SEGMENTS=", {}, "--spread-segments"),
        ({}, "SBATCH_WAIT=1 SBATCH_EXPORT=NONE SBATCH_OUTPUT=x SBATCH_JOB_NAME=x", {}, ""),
        ({}, "SLURM_CLUSTERS=beta,Alpha", {}, ""),
    ],
)
def test_which_layer_wins(export, configured, variables, own, flags):
    export(variables)
    assert sent({"defaults": configured}, **own) == flags


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 5400), ("1:30", 90), ("1:2:3", 3723), ("1-2", 93600), ("1-2:3", 93780), ("1-0:0:1", 86401)],
)
def test_a_time_is_read_as_slurm_reads_it(export, text, seconds):
    export(f"SBATCH_TIMELIMIT={text}")
    (spec,) = Client("slurm").resolve([JobSpec("true")])
    assert spec.time == timedelta(seconds=seconds)


@pytest.mark.usefixtures("offline")
def test_a_variable_can_forbid_a_restart_but_not_allow_one(export):
    export("SBATCH_REQUEUE=1")
    assert "--no-requeue" in Client("slurm").preview([JobSpec("true")])
    export("SBATCH_NO_REQUEUE=1")
    client = Client("slurm", config={"defaults": {"restartable": True}})
    assert "--no-requeue" in client.preview([JobSpec("true")])
    assert "--no-requeue" not in client.preview([JobSpec("true", restartable=True)])


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("SBATCH_TIMELIMIT=2:00:00", RejectedError),
        ("SBATCH_TIMELIMIT=soon", SpecError),
        ("SBATCH_MEM_PER_NODE=lots", SpecError),
        ("SBATCH_ACCOUNT=a;b", SpecError),
        ("SBATCH_ARRAY_INX=1-3", SpecError),
        ("SBATCH_CLUSTERS=beta", SpecError),
    ],
)
def test_an_error_names_the_variable(export, setting, error):
    export(setting)
    with pytest.raises(error, match=setting):
        sent({"limits": {"time": "1h"}})


@real
def test_every_variable_of_this_sbatch_has_an_answer():
    with open(os.path.realpath(output("sh", "-c", "command -v sbatch").strip()), "rb") as program:
        known = {name.decode() for name in re.findall(rb"SBATCH(_[A-Z0-9_]+)\0", program.read())}
    with open(_defaults.__file__) as source:
        answered = set(re.findall(r"\b(?:SBATCH)?(_[A-Z0-9_]+)\b", source.read()))
    assert known - answered == set()


@real
def test_a_job_gets_what_plain_sbatch_would_give_it(export):
    export("SBATCH_PARTITION=short SBATCH_ACCOUNT=physics SBATCH_TIMELIMIT=2:30 SBATCH_MEM_PER_CPU=70")
    export("SBATCH_GRES=gpu:1 SBATCH_NO_KILL= SBATCH_WCKEY=key SBATCH_NETWORK=net SBATCH_SPREAD_JOB=1")
    keys = "Partition|Account|TimeLimit|MinMemoryCPU|TresPerNode|Network|SpreadJob|WCKey"

    def shape(native_id):
        return sorted(re.findall(rf"\b(?:{keys})=\S+", output("scontrol", "show", "job", native_id)))

    plain = output("sbatch", "--parsable", "--hold", "--wrap", "true").strip()
    job = quick_client().submit(JobSpec("true", **native(["--hold"])))
    try:
        assert "Partition=short" in shape(plain)
        assert shape(job.native_id) == shape(plain)
    finally:
        job.cancel()
        subprocess.run(["scancel", plain], check=True)


@real
def test_whoever_sends_a_job_or_retries_it_changes_nothing(export):
    client = quick_client(scheduler={"poll_interval": "1s", "max_queued": 1, "keeper": False})
    export("SBATCH_PARTITION=short SBATCH_MEM_PER_CPU=70")
    spec = JobSpec('echo "$SLURM_JOB_PARTITION $SLURM_MEM_PER_CPU $SBATCH_PARTITION"; false')
    jobs = client.submit_many([spec] * 2)
    assert jobs[1].native_id is None
    export("SBATCH_PARTITION=main SBATCH_MEM_PER_CPU=80")
    assert {info.state for info in client.wait(jobs, timeout=180)} == {State.FAILED}
    (again,) = client.retry(jobs[:1])
    again.wait(timeout=180)
    assert [job.stdout.read_text() for job in jobs] == ["short 70 short\n"] * 2
    assert again.stdout.read_text().startswith("short 70 ")


@real
@pytest.mark.parametrize("setting", ["SBATCH_PARTITION=nowhere", "SBATCH_RESERVATION=nothing"])
def test_slurms_refusal_names_the_variable(export, setting):
    export(setting)
    with pytest.raises(RejectedError, match=setting):
        quick_client().submit(JobSpec("true"))


@real
def test_a_wrapper_gets_the_submitters_variables_and_the_senders_secret(export, wrap, tmp_path):
    wrap(
        "sbatch",
        f'[[ $1 == --version ]] || echo "$PROJECT ${{UNSET-no}} $A_TOKEN" >>{tmp_path}/seen; real "$@"',
    )
    client = quick_client(
        scheduler={"poll_interval": "1s", "max_queued": 1, "keeper": False},
        backends={"slurm": {"sbatch_variables": ["PROJECT", "UNSET", "A_TOKEN"]}},
    )
    export("PROJECT=submitter A_TOKEN=first")
    jobs = client.submit_many([JobSpec('echo "${PROJECT-no}"', inherit_env=False)] * 2)
    export("PROJECT=sender UNSET=sender A_TOKEN=second")
    client.wait(jobs, timeout=180)
    assert (tmp_path / "seen").read_text() == "submitter no first\nsubmitter no second\n"
    assert [job.stdout.read_text() for job in jobs] == ["no\n"] * 2
    assert "A_TOKEN" not in client.preview([JobSpec("true")])
