"""The planner, which serves both sending and `--dry-run`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import JobSpec
from anybatch._engine.dispatch.batching import Kind, Limits, plan

SIZES = st.lists(st.integers(1, 300), max_size=8)


def jobs_of(sizes):
    """One kind of job for each size."""
    return [(Kind("{}", wave), number) for wave, size in enumerate(sizes) for number in range(size)]


@given(SIZES, st.integers(1, 900), st.booleans(), st.none() | st.integers(1, 9))
def test_the_places_of_max_running_are_never_overdrawn(sizes, free, can_throttle, per_place):
    limits = Limits(
        max_array_size=300, free_places=free, can_throttle=can_throttle, elements_per_place=per_place
    )
    batches = plan(jobs_of(sizes), limits)
    assert [len(batch.jobs) for batch in batches] == sizes
    going = [batch for batch in batches if batch.elements_now]
    assert going == batches[: len(going)]
    assert sum(batch.throttle or batch.elements_now for batch in going) == min(free, sum(sizes))
    assert all(batch.elements_now <= len(batch.jobs) for batch in going)


@given(SIZES, st.integers(1, 900), st.none() | st.integers(2, 9))
def test_the_room_in_the_queue_is_filled_and_no_more(sizes, room, pack):
    batches = plan(jobs_of(sizes), Limits(max_array_size=50, queue_room=room, pack=pack))
    elements = sum(-(-size // (pack or 1)) for size in sizes)
    assert sum(batch.elements_now for batch in batches) == min(room, elements)


@pytest.mark.parametrize(
    ("largest", "pack", "sizes"),
    [(30_000, None, [20_000, 20_000, 5000]), (100, 300, [19_800, 19_800, 5400]), (9, 40_000, [40_000, 5000])],
)
def test_a_batch_has_whole_packs_and_a_bounded_size(largest, pack, sizes):
    batches = plan(jobs_of([45_000]), Limits(max_array_size=largest, pack=pack))
    assert [len(batch.jobs) for batch in batches] == sizes


@pytest.mark.parametrize("options", [{}, {"pack": 2}, {"max_running": 9}])
def test_a_dry_run_shows_the_batches_that_are_then_sent(sim, options):
    sim.can(max_array_size=6)
    client = sim.client()
    specs = [JobSpec("true", cpus=1)] * 10 + [JobSpec("true", cpus=2)] * 4
    shown = re.findall(r"^# (\d+) × ", client.preview(specs, **options), re.MULTILINE)
    client.submit_many(specs, **options)
    assert shown
    assert [batch.size for batch in sim.batches] == list(map(int, shown))
