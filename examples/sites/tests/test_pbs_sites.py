"""The PBS examples, each against a stand-in with its site's rules."""

import pytest
from examples.sites.tests.helpers import BANNER, TIMEOUT, client, granted, run_command, until

from anybatch import JobSpec, RejectedError, State


def test_job_wide_resources_and_the_project(site):
    cluster = site("pbs-job-wide", job_wide=True)
    assert granted(cluster, nodes=2, cpus=48, memory="4G", gpus=4) == {
        "ncpus": "96",
        "mem": "8192mb",
        "ngpus": "8",
        "project": "ab12",
        "storage": "gdata/ab12+scratch/ab12",
    }


def test_the_hook_refuses_select_and_a_job_without_a_project(site, monkeypatch):
    cluster = site("pbs-job-wide", job_wide=True)
    monkeypatch.delenv("ANYBATCH_CONFIG")
    monkeypatch.setenv("ANYBATCH_BACKEND", "pbs")
    with pytest.raises(RejectedError, match='support the use of "-l select"'):
        client().submit(JobSpec("true", cpus=2))
    with pytest.raises(RejectedError, match="with -P, and try again"):
        client().submit(JobSpec("true", account="ab12"))
    assert not cluster.jobs()


@pytest.mark.parametrize("passes_on", [True, False], ids=["as at NCAR", "a cache that answers everything"])
def test_a_job_that_is_newer_than_the_cache_is_not_taken_for_unknown(site, tmp_path, passes_on):
    cluster = site("pbs-cached-qstat", cached=0, cache_passes_on=passes_on)
    ours = client()
    parent = ours.submit(JobSpec("until [ -e go ]; do sleep 0.1; done"))
    child = ours.submit(JobSpec("test -e go", after=[parent]))
    cancelled, sibling = ours.submit_many([JobSpec("until [ -e go ]; do sleep 0.1; done")] * 2)
    assert run_command("qstat", "-x", "-f", "1.pbs01").stdout == "qstat: Unknown Job Id 1.pbs01\n"
    assert cluster.jobs()[2].parents == [1]

    cancelled.cancel()
    until(lambda: cluster.end(cluster.jobs()[3], 0))
    with pytest.raises(TimeoutError):  # for longer than `grace`, after which an unknown job is lost
        parent.wait(timeout=4)
    cluster.configure(cached=3)
    (tmp_path / "go").touch()
    states = [job.wait(timeout=TIMEOUT).state for job in (parent, child, cancelled, sibling)]
    assert states == ["succeeded", "succeeded", "cancelled", "succeeded"]


def test_a_purged_job_does_not_freeze_the_others(site):
    cluster = site("pbs-cached-qstat", cached=2, cache_passes_on=True)
    ours = client()
    purged, deleted = (ours.submit(JobSpec("sleep 600")) for _ in range(2))
    until(lambda: all(cluster.started(job, None) for job in cluster.jobs().values()))
    cluster.configure(purged=[1])
    assert purged.wait(timeout=TIMEOUT).state is State.LOST
    run_command("qdel", "2.pbs01")
    assert deleted.wait(timeout=TIMEOUT).state is State.CANCELLED


def test_a_failed_qsub_behind_a_login_banner_is_sent_again(site):
    outage = ["Connection refused\nqsub: cannot connect to server pbs01 (errno=15010)", 162]
    cluster = site("pbs-job-wide", job_wide=True, banner=BANNER, failures={"qsub": outage})
    job = client().submit(JobSpec("sleep 600"))
    cluster.configure(failures={})
    until(lambda: job.status().state is State.RUNNING)
    job.cancel()
    assert job.wait(timeout=TIMEOUT).state is State.CANCELLED
