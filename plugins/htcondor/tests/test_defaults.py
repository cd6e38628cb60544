"""`_CONDOR_` variables are defaults of the job, and a job's name is not what it is known by."""

import pytest
from plugins.htcondor.tests.helpers import condor, until

from anybatch import Client, Defaults, JobSpec, Request, Resources, Shell, State
from anybatch_htcondor import HTCondor

MEMORY = "_CONDOR_JOB_DEFAULT_REQUESTMEMORY"
HELD = {"htcondor": ["hold = true"]}


def defaults(environment, own=None, configured=None):
    return HTCondor(Shell()).defaults(environment, own or Request(), configured or Request())


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Client(
        "htcondor", config={"scheduler": {"poll_interval": "0.3s", "grace": "0.3s", "keeper": False}}
    )


def test_which_layer_wins():
    assert defaults({MEMORY: "2"}, None, Request(native="request_memory = 9")) == Defaults(
        {MEMORY: {"memory": 2 * 1024**2}}, []
    )
    assert defaults({MEMORY: "2 * 3"}) == Defaults({MEMORY: {"memory": None}}, ["request_memory = 2 * 3"])
    assert defaults({MEMORY: "2"}, Request(Resources(memory=1))) == Defaults({})
    assert defaults({MEMORY: "2"}, Request(native={"Request_Memory": 9})) == Defaults({})


@pytest.mark.scheduler("htcondor")
def test_the_variables_are_stored_with_the_job(client, monkeypatch):
    variables = {
        MEMORY: "77",
        "_condor_default_rank": "Cpus",
        "_CONDOR_APPEND_RANK": "Mips",
        "_CONDOR_SUBMIT_ATTRS": "Project",
        "_CONDOR_Project": '"x"',
    }
    with monkeypatch.context() as submitter:
        for name, value in variables.items():
            submitter.setenv(name, value)
        job = client.submit(JobSpec("true", native=HELD))
    job.cancel()
    job.wait(timeout=120)
    (again,) = client.retry([job])
    shown = condor("condor_q", again.native_id, "-af:r", "RequestMemory", "Project", "Rank")
    again.cancel()
    assert shown == '77 "x" (Cpus) + (Mips)\n'


@pytest.mark.scheduler("htcondor")
def test_a_renamed_job_is_followed_and_cancelled(client):
    job = client.submit(JobSpec("true", native=HELD))
    condor("condor_qedit", job.native_id, "JobBatchName", '"renamed"')
    with pytest.raises(TimeoutError):
        job.wait(timeout=1.5)  # several rounds, and more than the grace
    job.cancel()
    until(lambda: not condor("condor_q", job.native_id, "-af", "ClusterId"))
    assert job.wait(timeout=120).state is State.CANCELLED


@pytest.mark.scheduler("htcondor")
def test_the_senders_variables_shape_no_job(client, monkeypatch):
    job = client.submit(JobSpec("true", native=HELD))
    job.cancel()
    job.wait(timeout=120)
    monkeypatch.setenv(MEMORY, "77")
    (again,) = client.retry([job])
    shown = condor("condor_q", again.native_id, "-af:r", "RequestMemory")
    again.cancel()
    assert shown != "77\n"
