import os
import signal
from pathlib import Path

import pytest
from core.tests.sim import until

from anybatch import Client, JobSpec
from anybatch._engine import keeper

GATED = JobSpec(
    "until [ -e go ]; do sleep 0.05; done; echo $ANYBATCH_ATTEMPT >>runs; ((ANYBATCH_ATTEMPT == 2))",
    retries=1,
)


@pytest.fixture
def keepers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda: keeper.running(Path(os.environ["ANYBATCH_STATE_DIR"]))
    Path("go").touch()


def test_one_keeper_does_what_remains_and_leaves(keepers):
    client = Client("local")
    job = client.submit(GATED)
    assert client.detach() and Client().detach()
    (first,) = keepers()
    os.kill(first.pid, signal.SIGKILL)
    until(lambda: not keepers())
    assert client.detach()
    Path("go").touch()
    until(lambda: not keepers())
    assert Path("runs").read_text() == "1\n2\n"
    assert job.wait(0).state == "succeeded"


def test_the_keeper_takes_folders_as_they_are(keepers):
    state = Path("a$UNSET")
    client = Client("local", state_dir=state, spool_dir=Path("b$UNSET"))
    job = client.submit(GATED)
    assert client.detach()
    Path("go").touch()
    until(lambda: not keeper.running(state))
    assert job.wait(0).state == "succeeded"


def test_jobs_that_need_no_client_get_no_keeper(keepers):
    client = Client("local")
    client.submit(GATED.replace(retries=0))
    assert client.detach()
    assert keepers() == []


def test_a_site_can_forbid_the_keeper(keepers):
    client = Client("local", config={"scheduler": {"keeper": False}})
    client.submit(GATED)
    assert not client.detach()
    assert keepers() == []
