"""The planner and the pace."""

import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch._engine import batching as plan
from anybatch._engine import rate_limit as pace


@given(
    st.lists(st.integers(1, 1000), max_size=8),
    st.integers(1, 3000),
    st.booleans(),
    st.none() | st.integers(1, 9),
)
def test_the_places_of_max_running_are_never_overdrawn(sizes, free, throttle, depth):
    cuts = plan.share(sizes, free, throttle=throttle, depth=depth)
    assert sum(cut.throttle or cut.size for cut in cuts) == min(free, sum(sizes))
    assert all(0 < cut.size <= size for cut, size in zip(cuts, sizes, strict=False))


def round_times(events, chasing):
    """Step second by second through half an hour, with these events, as clients would."""
    now, times = pace.Pace(), []
    for second in range(1000, 2800):
        event = events[second % len(events)]
        if event in (pace.urged, pace.submitted):
            now = event(now, second, 60)
        if pace.due(now, second, 60) <= second or (event == "status" and pace.allows_status(now, second, 60)):
            times.append(second)
            done = functools.partial(pace.answered, chasing=chasing, deadline=None)
            now = done(pace.spent(now, second, 60), second, 60)
    return times


@given(
    st.lists(st.sampled_from([None, None, pace.urged, pace.submitted, "status"]), min_size=1, max_size=40),
    st.booleans(),
)
def test_ten_intervals_see_at_least_nine_rounds_and_at_most_twenty(events, chasing):
    times = round_times(events, chasing)
    assert all(9 <= sum(start <= time < start + 600 for time in times) <= 20 for start in [*times[:9], 1000])


@pytest.mark.parametrize(
    ("largest", "pack", "sizes"),
    [(30_000, 0, [20_000, 20_000, 5000]), (100, 300, [19_800, 19_800, 5400]), (9, 40_000, [40_000, 5000])],
)
def test_a_batch_has_whole_packs_and_a_bounded_size(largest, pack, sizes):
    assert list(map(len, plan.batches(range(45_000), largest, pack))) == sizes


def test_a_doubtful_record_is_asked_about_within_a_second():
    assert pace.due(pace.urged(pace.Pace(last=1000), 1010, 60), 1010, 60) <= 1011


def test_a_clock_that_was_set_back_does_not_stop_the_rounds():
    assert pace.due(pace.Pace(last=5000), 1400, 60) <= 1460
