import pytest
from plugins.dask.tests.scenario import client_for, compute_while_scaling

from anybatch import State

pytestmark = pytest.mark.scheduler("sge", "drmaa")

RESOURCES = {"cpus": "-pe smp {cpus}", "memory": "-l h_vmem={mb_per_cpu}M", "time": "-l h_rt={seconds}"}


def test_an_array_computation_survives_scaling_and_qdel():
    client = client_for("drmaa", {"resources": RESOURCES})
    victim = compute_while_scaling(client, cancel="qdel", queue=["qstat"], env={"OPENBLAS_NUM_THREADS": "1"})
    assert victim.wait().state is not State.SUCCEEDED
