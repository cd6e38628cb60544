"""The LSF examples, each against a stand-in with its site's rules."""

import sys

import pytest
from examples.sites.tests.helpers import BANNER, TIMEOUT, client, granted, run_command, until

from anybatch import JobSpec, RejectedError, State


def test_one_gpu_for_eight_cpus_where_lsf_counts_for_each_task(site):
    cluster = site("lsf-per-task", version="10.1.0.14", per_task=True)
    run_command("bsub", "-n", "8", "-gpu", "num=1", "-R", "rusage[mem=1024]")
    assert cluster.jobs()[1].granted == {"cpus": 8, "gpus": 8, "memory": 8192}

    found = granted(cluster, "gpu", cpus=8, gpus=1, memory="1G")
    assert found == {
        "cpus": 8,
        "gpus": 1,
        "memory": 1024,
        "limit": 1024,
        "mode": "shared",
        "j_exclusive": "yes",
    }


def test_gpus_where_lsf_conf_does_not_name_the_syntax(site):
    cluster = site("lsf-current-gpus", version="10.1.0.15", esub="gpus")
    assert "Job not submitted" in run_command("bsub", "-R", "rusage[ngpus_excl_p=1]").stderr
    with pytest.raises(RejectedError, match="need -q gpu and j_exclusive=yes"):
        client().submit(JobSpec("true", gpus=1))

    found = granted(cluster, "gpu", cpus=4, gpus=2, gpu_type="TeslaV100")
    assert found == {"cpus": 4, "gpus": 2, "gmodel": "TeslaV100", "j_exclusive": "yes"}


def test_memory_for_each_slot_and_gpus_for_each_node(site):
    cluster = site("lsf-gpus-per-node", version="10.1.0.7", per_task=True, old_gpus=True)
    assert "Job not submitted" in run_command("bsub", "-n", "4", "-R", "rusage[ngpus_excl_p=0.25]").stderr

    assert granted(cluster, cpus=4, gpus=1, memory="8G") == {
        "cpus": 4,
        "gpus": 1,
        "memory": 8192,
        "limit": 8192,
    }


def test_the_esub_refuses_memory_without_select(site, monkeypatch):
    cluster = site("lsf-esub-memory", version="10.1.0.14", esub="memory")
    assert granted(cluster)["memory"] == 1024

    monkeypatch.delenv("ANYBATCH_CONFIG")
    refused = run_command(
        sys.executable, "-m", "anybatch", "run", "-b", "lsf", "--memory", "1G", "--", "true"
    )
    assert refused.returncode == 2
    assert "the same megabytes" in refused.stderr


def test_select_follows_grow(site):
    cluster = site("lsf-esub-memory", version="10.1.0.14", esub="memory")
    # The first attempt holds its memory until the stand-in has seen it.
    hog = (
        "import os, time; held = b'x' * (120 << 20); time.sleep(600 * (os.getenv('ANYBATCH_ATTEMPT') == '1'))"
    )
    job = client().submit(JobSpec([sys.executable, "-c", hog], memory="100M", retries=1, grow=2))
    assert job.wait(timeout=TIMEOUT).state is State.SUCCEEDED
    assert [each.granted["memory"] for each in cluster.jobs().values()] == [100, 200]


def test_a_login_banner_changes_no_verdict(site):
    cluster = site("lsf-esub-memory", version="10.1.0.14", esub="memory", banner=BANNER)
    job = client().submit(JobSpec("sleep 600"))
    until(lambda: cluster.started(cluster.jobs()[1], None))
    run_command("bkill", "1")
    assert job.wait(timeout=TIMEOUT).state is State.CANCELLED


def test_a_slow_bhist_after_a_failed_bsub_blocks_no_submission(site):
    outage = ["Connection refused by server. Job not submitted.", 255]
    cluster = site("lsf-esub-memory", version="10.1.0.14", bhist_seconds=600, failures={"bsub": outage})
    ours = client(command_timeout="1h")  # so that limit is not what ends the wait for bhist
    first = ours.submit(JobSpec("true"))
    cluster.configure(failures={})
    second = ours.submit(JobSpec("true"))
    assert [job.wait(timeout=TIMEOUT).state for job in (first, second)] == [State.SUCCEEDED] * 2
    assert len(cluster.jobs()) == 2
