"""A purge that meets a batch as it is written is no fault of the set-up, and stops no client."""

import os
import shutil

import pytest

from anybatch import ConfigError, JobSpec, State
from anybatch._spool import batch_log


@pytest.fixture
def purge(monkeypatch):
    """Delete what `choose` makes of a batch's folder, just before the next so many manifests are written."""

    def arm(choose, times=1):
        write, left = batch_log.write_manifest, [None] * times

        def purge_and_write(folder, manifest):
            if left:
                left.pop()
                shutil.rmtree(choose(folder))
            write(folder, manifest)

        monkeypatch.setattr(batch_log, "write_manifest", purge_and_write)

    return arm


@pytest.mark.parametrize("options", [{}, {"workers": 1}], ids=["plain", "on workers"])
@pytest.mark.parametrize(("whole", "state"), [(True, State.LOST), (False, State.SUCCEEDED)])
def test_the_jobs_are_lost_or_written_anew(sim, purge, options, whole, state):
    client = sim.client()
    purge(lambda folder: os.environ["ANYBATCH_SPOOL_DIR"] if whole else folder)
    jobs = client.submit_many([JobSpec(["true"])] * 2, **options)
    assert [info.state for info in sim.drive(client, jobs)] == [state] * 2


def test_a_folder_that_keeps_vanishing_is_an_error(sim, purge):
    purge(lambda folder: folder, times=100)
    with pytest.raises(ConfigError, match="cannot write to the spool"):
        sim.client().submit(JobSpec("true"))
