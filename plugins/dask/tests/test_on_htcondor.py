import importlib
import os
from pathlib import Path

import distributed
import pytest
from plugins.dask.tests.helpers import PATIENCE, make
from plugins.dask.tests.scenario import client_for, compute_while_scaling

from anybatch import State
from anybatch_dask import WorkersFailedError

pytestmark = pytest.mark.scheduler("htcondor")


def test_an_array_computation_survives_scaling_and_condor_rm():
    queue = ["condor_q", "-allusers", "-af", "ClusterId"]
    victim = compute_while_scaling(client_for("htcondor"), cancel="condor_rm", queue=queue)
    assert victim.wait().state is State.CANCELLED


@pytest.fixture
def blind(tmp_path):
    """Options for jobs that see neither the working folder nor the spool."""
    (tmp_path / "work/data").mkdir(parents=True)
    client = client_for("htcondor", {"shared_filesystem": False}, spool_dir=str(tmp_path / "spool"))
    return {
        "client": client,
        "cwd": tmp_path / "work",
        "native": {"htcondor": [f'+TestbedHide = "{tmp_path}"']},
        "env": {name: os.environ[name] for name in ("PYTHONPATH", "OFF_LOOPBACK")},
    }


def test_keys_inputs_and_modules_travel_where_no_file_system_is_shared(blind, tmp_path, monkeypatch):
    (tmp_path / "code/orchard").mkdir(parents=True)
    (tmp_path / "code/orchard/fruit.py").write_text("def pick(): return 'plum'")
    monkeypatch.syspath_prepend(tmp_path / "code")
    fruit = importlib.import_module("orchard.fruit")
    (tmp_path / "work/data/words").write_text("pear")
    with (
        make(1, inputs=["data", "data/words"], stdout="logs/{id}", **blind) as cluster,
        distributed.Client(cluster) as dask,
    ):
        seen = dask.submit(lambda: (Path("data/words").read_text(), os.listdir(tmp_path)))
        assert seen.result(PATIENCE) == ("pear", [])
        assert dask.submit(fruit.pick).result(PATIENCE) == "plum"
        assert cluster.scheduler_address.startswith("tls://")
        assert set(os.listdir(tmp_path / "work")) <= {"data", "logs"}
        cluster.scale(0)
        (job,) = cluster.jobs
        assert job.wait(PATIENCE).state is State.SUCCEEDED
        assert "Start worker" in (tmp_path / "work/logs" / job.id).read_text()


def test_the_log_of_a_failing_setup_comes_back(blind):
    with (
        make(1, setup="echo no such module; exit 1", replacements=0, **blind) as cluster,
        pytest.raises(WorkersFailedError, match=r"\nno such module$"),
    ):
        cluster.wait_for_workers(1, PATIENCE)
