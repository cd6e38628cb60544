"""The token bucket that paces polls."""

from hypothesis import given
from hypothesis import strategies as st

from anybatch._engine.cluster import rate_limit
from anybatch._engine.cluster.rate_limit import Bucket, jobs_submitted, next_poll, poll_requested


def poll_times(events, verdict_waits):
    """Step second by second through half an hour, with these events, as clients would."""
    bucket, times = Bucket(), []
    for second in range(1000, 2800):
        event = events[second % len(events)]
        if event in (poll_requested, jobs_submitted):
            bucket = event(bucket, second, 60)
        asked_for = event == "status" and rate_limit.allows_status(bucket, second, 60)
        if asked_for or next_poll(bucket, second, 60) <= second:
            times.append(second)
            bucket = rate_limit.poll_started(bucket, second, 60)
            bucket = rate_limit.poll_finished(
                bucket, second, 60, verdict_waits=verdict_waits, grace_ends=None
            )
    return times


@given(
    st.lists(
        st.sampled_from([None, None, poll_requested, jobs_submitted, "status"]), min_size=1, max_size=40
    ),
    st.booleans(),
)
def test_ten_intervals_see_at_least_nine_polls_and_at_most_twenty(events, verdict_waits):
    times = poll_times(events, verdict_waits)
    assert all(9 <= sum(start <= time < start + 600 for time in times) <= 20 for start in [*times[:9], 1000])


def test_a_doubtful_record_is_asked_about_within_a_second():
    assert next_poll(poll_requested(Bucket(last_poll=1000), 1010, 60), 1010, 60) <= 1011


def test_a_clock_that_was_set_back_does_not_stop_the_polls():
    assert next_poll(Bucket(last_poll=5000), 1400, 60) <= 1460
