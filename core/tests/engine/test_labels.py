"""What the scheduler's own listings show of a batch."""

import re
import subprocess
from pathlib import Path

from core.tests.sim import until
from hypothesis import given, settings
from hypothesis import strategies as st

from anybatch import Capabilities, JobSpec, UnavailableError
from anybatch._engine.dispatch import labels
from anybatch._spool import script

ANY_INDICES = Capabilities(index_variable="INDEX", index_ranges=50, max_index=99, name_first=True)


@settings(max_examples=15)
@given(st.sets(st.integers(0, 30), min_size=2, max_size=12).map(sorted))
def test_each_index_finds_its_element(indices):
    ranges = labels.index_ranges(indices, ANY_INDICES)
    assert [index for each in ranges for index in each] == indices
    stub = script.stub(Path("/nowhere"), len(indices), ANY_INDICES, ranges)
    each = 'for INDEX; do (trap "echo \\$_ab_element" EXIT; eval "$0") 2>/dev/null; done'
    printed = subprocess.run(["bash", "-c", each, stub, *map(str, indices)], capture_output=True, check=False)
    assert list(map(int, printed.stdout.split())) == list(range(len(indices)))


def test_indices_that_the_scheduler_cannot_take_are_left_out():
    one_range = Capabilities(first_index=1, index_ranges=1, max_index=99)
    assert labels.index_ranges([2, 4, 6], one_range) == (range(2, 7, 2),)
    for indices in ([0, 1], [99, 100], [3, 2], [1, 2, 4], [5]):
        assert labels.index_ranges(indices, one_range) == ()


@given(st.text())
def test_any_name_and_path_become_plain(text):
    assert re.fullmatch(r"[A-Za-z]\w{0,23}-token", labels.name(text, "token", ANY_INDICES), re.ASCII)
    assert re.fullmatch(r"[\w./~+@%:=-]{0,453}", labels._path(text * 50), re.ASCII)


def test_a_batch_whose_answer_was_lost_is_looked_for_with_its_indices(sim, monkeypatch):
    sim.can(index_ranges=1, max_index=99, name_first=True)
    client, asked = sim.client(), []
    sim.after_submit, sim.errors["find"] = UnavailableError("timed out"), UnavailableError("timed out")
    client.submit_many([JobSpec("true", name="align")] * 2, indices=[7, 9])
    monkeypatch.setattr(type(client._context.cluster().backend), "find", lambda _, batch: asked.append(batch))
    until(lambda: client.poll() or asked)
    assert (asked[0].name, asked[0].indices) == (f"align-{sim.batches[0].token}", (range(7, 10, 2),))
