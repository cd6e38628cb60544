"""The conformance kit, and the checks that it has to skip for a backend that runs no command."""

import os
import runpy
import sys
from pathlib import Path

import pytest
from tests.waiting import waiter

from anybatch import Client, ConfigError, JobSpec, RejectedError, State
from anybatch.testing import BackendSuite

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11, 4), reason="the example needs Python 3.11.4")

HERE = Path(__file__).parent
serving = runpy.run_path(str(HERE / "server.py"))["serving"]
until = waiter(120, 0.05)
FAULTS = pytest.mark.parametrize("fault", [(0, ""), (502, ""), (200, "<h1>Log in</h1>")], ids=str)


@pytest.fixture(scope="module", autouse=True)
def queue(tmp_path_factory):
    """Installed for this module alone, since with no `url` the backend would fail other tests' `doctor`."""
    (info := tmp_path_factory.mktemp("installed") / "anybatch_httpq-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: anybatch-httpq\nVersion: 0.1.0\n")
    (info / "entry_points.txt").write_text("[anybatch.backends]\nhttpq = anybatch_httpq:HttpQueue\n")
    with pytest.MonkeyPatch.context() as patch, serving(tmp_path_factory.mktemp("nodes")) as queue:
        for folder in (info.parent, HERE.parent / "src"):
            patch.syspath_prepend(folder)
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("no_proxy", "127.0.0.1")
        TestHttpQueue.config = {"backends": {"httpq": queue.options}, "scheduler": {"grace": "2s"}}
        yield queue


class TestHttpQueue(BackendSuite):
    backend = "httpq"


@pytest.fixture
def connect(queue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(queue, "faults", {})

    def connect(**options):
        scheduler = {"poll_interval": "0.1s", "grace": "0.1s", "keeper": False}
        return Client(
            "httpq", config={"backends": {"httpq": queue.options | options}, "scheduler": scheduler}
        )

    return connect


@FAULTS
def test_a_submit_with_no_usable_answer_runs_once(connect, queue, fault):
    before, queue.faults["submit"] = len(queue.jobs), fault
    job = connect().submit(JobSpec("echo ran"))
    assert (job.wait(120).state, job.stdout.read_text()) == (State.SUCCEEDED, "ran\n")
    assert len(queue.jobs) == before + 1


@FAULTS
@pytest.mark.filterwarnings("ignore:cannot read an answer")
@pytest.mark.parametrize("path", ["list", "download"])
def test_no_verdict_comes_while_the_list_or_the_files_are_out_of_reach(connect, queue, path, fault):
    queue.faults[path] = fault
    client = connect()
    jobs = client.submit_many([JobSpec(f"echo {n} >{n}", outputs=[str(n)]) for n in range(2)])
    goal = queue.requests.count(path) + 4
    until(lambda: client.poll() or queue.requests.count(path) >= goal)
    assert not any(job.status().state.ended for job in jobs)
    queue.faults.clear()
    assert [info.state for info in client.wait(jobs, 120)] == [State.SUCCEEDED] * 2
    assert [Path(str(n)).read_text() for n in range(2)] == ["0\n", "1\n"]


def test_a_refusal_and_a_denial_reach_the_user(connect):
    with pytest.raises(RejectedError, match="a node has 64 CPUs"):
        connect().submit(JobSpec("true", cpus=65))
    with pytest.raises(ConfigError, match="the key has expired"):
        connect(api_key="old").submit(JobSpec("true"))
