"""A wrapper or a broken link can report a refusal of a batch that the scheduler has taken."""

from pathlib import Path

import pytest
from core.tests.sim import Basic, Full

from anybatch import JobSpec, QueueFullError, RejectedError, State, hookimpl


@pytest.mark.parametrize("backend", ["sim", "basic"])
@pytest.mark.parametrize("refusal", [RejectedError, QueueFullError])
def test_a_refused_batch_that_has_started_runs_once(sim, monkeypatch, backend, refusal):
    real = Basic.submit

    @hookimpl
    def submit(self, batch):
        ids = real(self, batch)
        if len(sim.batches) == 1:
            sim.run(sim.elements[ids[0]])
            raise refusal("no")
        return ids

    monkeypatch.setattr(Full if backend == "sim" else Basic, "submit", submit)
    client = sim.client(backend)
    jobs = client.submit_many([JobSpec("echo $ANYBATCH_INDEX >>runs")] * 3)
    assert [info.state for info in sim.drive(client, jobs)] == [State.SUCCEEDED] * 3
    assert sorted(Path("runs").read_text().split()) == ["0", "1", "2"]
