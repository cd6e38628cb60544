"""Refusals that pass, and those that need a person, from the command to the verdict."""

import pytest
from examples.sites.tests.helpers import TIMEOUT, client, until

from anybatch import ConfigError, JobSpec, State

LSF = {"example": "lsf-esub-memory", "version": "10.1.0.14"}
PBS = {"example": "pbs-job-wide", "job_wide": True}


def test_a_queues_own_limit_gives_smaller_arrays(site):
    cluster = site(**PBS, queue_max_array_size=10)
    # No job ends before all are out, so the queue is never taken for full.
    jobs = client().submit_many([JobSpec("until [ -e go ]; do sleep 1; done")] * 24)
    sizes = [len(job.indices) for job in cluster.jobs().values()]
    assert sum(sizes) == 24
    assert 5 <= max(sizes) <= 10
    (cluster.folder.parent / "go").touch()
    assert {job.wait(timeout=TIMEOUT).state for job in jobs} == {State.SUCCEEDED}


@pytest.mark.parametrize(
    ("settings", "command", "text", "code"),
    [
        (LSF, "bsub", "normal: Queue has been closed. Job not submitted.", 255),
        (PBS, "qsub", "qsub: Queue is not enabled", 173),
    ],
    ids=["lsf", "pbs"],
)
def test_a_closed_queue_holds_jobs_back(site, settings, command, text, code):
    cluster = site(**settings, failures={command: [text, code]})
    job = client().submit(JobSpec("true"))
    status = job.status()
    assert (status.state, status.reason) == (State.PENDING, f"held back: {text}")
    cluster.configure(failures={})
    assert job.wait(timeout=TIMEOUT).state is State.SUCCEEDED


@pytest.mark.parametrize(
    ("settings", "command", "text", "code"),
    [
        (LSF, "bjobs", "Failed in an LSF library call: External authentication failed", 255),
        (PBS, "qstat", "No Permission.\nqstat: cannot connect to server pbs01 (errno=15007)", 255),
    ],
    ids=["lsf", "pbs"],
)
def test_an_expired_login_stops_the_wait_and_spares_the_job(site, tmp_path, settings, command, text, code):
    cluster = site(**settings)
    job = client().submit(JobSpec("until [ -e go ]; do sleep 0.1; done"))
    until(lambda: cluster.started(cluster.jobs()[1], None))
    cluster.configure(failures={command: [text, code]})
    with pytest.raises(ConfigError, match="Renew your login"):
        job.wait(timeout=TIMEOUT)
    cluster.configure(failures={})
    (tmp_path / "go").touch()
    assert client().get(job.id).wait(timeout=TIMEOUT).state is State.SUCCEEDED  # as the next command does
