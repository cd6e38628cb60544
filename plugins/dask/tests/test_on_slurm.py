import pytest
from plugins.dask.tests.helpers import make
from plugins.dask.tests.scenario import client_for, compute_while_scaling

from anybatch import RejectedError, State

pytestmark = pytest.mark.scheduler("slurm")


def test_an_array_computation_survives_scaling_and_scancel():
    victim = compute_while_scaling(
        client_for("slurm"), cancel="scancel", queue=["squeue", "-ho", "%F"], nanny=True
    )
    assert victim.wait().state is State.CANCELLED


def test_slurms_refusal_is_raised():
    with pytest.raises(RejectedError, match="partition"):
        make(1, client=client_for("slurm"), queue="nonesuch")
