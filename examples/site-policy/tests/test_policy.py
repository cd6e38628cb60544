"""The policy is put on the path for these tests alone: installed, it would apply to every test."""

import logging
import tomllib
from pathlib import Path

import pytest

from anybatch import Client, JobSpec, RejectedError, State

FOLDER = Path(__file__).parents[1]


@pytest.fixture
def policy(tmp_path, monkeypatch):
    project = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]
    ((name, target),) = project["entry-points"]["anybatch.policies"].items()
    (info := tmp_path / "policy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: policy\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[anybatch.policies]\n{name} = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(FOLDER / "src")
    monkeypatch.chdir(tmp_path)
    from anybatch_site_policy import SitePolicy

    return SitePolicy()


def test_an_account_is_required(policy):
    with pytest.raises(RejectedError, match="every job here needs an account"):
        Client("local").submit(JobSpec("true"))


def test_gpu_jobs_and_only_they_go_to_the_gpu_queue(policy):
    job = JobSpec("true", account="physics")
    assert policy.adjust(job) is None
    assert policy.adjust(job.replace(gpus=2)) == {"queue": "gpu"}
    assert policy.adjust(job.replace(gpus=2, queue="long")) is None
    with pytest.raises(RejectedError, match="add --gpus 1"):
        policy.adjust(job.replace(queue="gpu"))


@pytest.mark.scheduler("slurm")
def test_on_a_cluster(policy, caplog, monkeypatch):
    monkeypatch.setattr("anybatch_site_policy.GPU_QUEUE", "short")
    caplog.set_level(logging.INFO, "anybatch.site")
    client = Client("slurm", config={"defaults": {"account": "root", "time": "1m"}})
    job = client.submit(JobSpec("echo $SLURM_JOB_PARTITION", gpus=1))
    assert (job.wait(300).state, job.stdout.read_text()) == (State.SUCCEEDED, "short\n")
    assert f"charged 1 job(s) to root, from {job.native_id} on" in caplog.messages
