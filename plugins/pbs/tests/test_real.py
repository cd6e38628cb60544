"""What the kit leaves out, on whichever PBS is on PATH. The nodes must see pytest's temporary folder."""

import subprocess
import sys
import time

import pytest

from anybatch import Client, JobSpec, State

pytestmark = pytest.mark.scheduler("pbs")

SETTINGS = {"scheduler": {"poll_interval": "2s", "grace": "10s", "keeper": False}}
DIAMONDS = f"""
from anybatch import Client, JobSpec
client = Client("pbs", config={SETTINGS})
for name, code in ("good", 0), ("bad", 3):
    top = JobSpec(f"until [ -e go ]; do sleep 1; done; echo a >>{{name}}; exit {{code}}")
    sides = [JobSpec(f"echo side >>{{name}}", after=[top]) for _ in "bc"]
    bottom = JobSpec(f"echo d >>{{name}}; touch {{name}}.done", after=sides)
    print(*(job.id for job in client.submit_many([top, *sides, bottom])))
"""


@pytest.fixture
def client():
    client = Client("pbs", config=SETTINGS)
    yield client
    client.cancel(client.jobs())


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_diamonds_with_no_client_alive(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", DIAMONDS], cwd=tmp_path, text=True)
    (tmp_path / "go").touch()
    until((tmp_path / "good.done").exists)
    assert (tmp_path / "good").read_text() == "a\nside\nside\nd\n"
    client = Client("pbs", config=SETTINGS)
    good, bad = ([client.get(job) for job in line.split()] for line in printed.splitlines())
    assert [job.wait(timeout=180).state for job in good] == [State.SUCCEEDED] * 4
    assert bad[0].wait(timeout=180).exit_code == 3
    for job in bad[1:]:
        end = job.wait(timeout=180)
        assert end.state is State.SKIPPED
        assert bad[0].id in end.reason
    assert (tmp_path / "bad").read_text() == "a\n"


def test_children_of_a_parent_that_is_deleted_before_it_starts(client):
    parent = client.submit(JobSpec("true", native={"pbs": ["-h"]}))
    strict = client.submit(JobSpec("true", after=[parent]))
    lenient = client.submit_many([JobSpec("true", after_any=[parent]) for _ in "ab"])
    subprocess.run(["qdel", parent.native_id], check=True)
    assert parent.wait(timeout=180).state in (State.CANCELLED, State.LOST)  # lost without history
    assert strict.wait(timeout=180).state is State.SKIPPED
    assert [job.wait(timeout=180).state for job in lenient] == [State.SUCCEEDED] * 2


def test_a_qdel_from_outside_is_never_a_success(client):
    jobs = client.submit_many([JobSpec("trap 'exit 0' TERM; echo up; sleep 600 & wait") for _ in range(12)])
    until(lambda: all(job.stdout.exists() and job.stdout.read_text() for job in jobs))
    subprocess.run(["qdel", *(job.native_id for job in jobs)], check=True)
    assert State.SUCCEEDED not in {job.wait(timeout=180).state for job in jobs}


def test_resources_arrive(client):
    host = client.submit(JobSpec("true")).wait(timeout=180).host
    wanted = {"cpus": 4, "ranks_per_node": 2, "memory": "600M", "time": "26h", "account": "physics"}
    job = client.submit(JobSpec('qstat -f "$PBS_JOBID"', hosts=[host], priority=-7, **wanted))
    assert job.wait(timeout=180).state is State.SUCCEEDED
    text = job.stdout.read_text()
    for line in ("mem = 600mb", "walltime = 26:00:00", "Account_Name = physics", "Priority = -7"):
        assert line in text
    assert "Resource_List.ncpus = 4" in text or f"Resource_List.nodes = {host}:ppn=4" in text
