from hypothesis import given
from hypothesis import strategies as st

from anybatch_dask._worker_jobs import STABLE_SECONDS, Load, WorkerJobs


def fill(jobs, names=iter(range(10**9))):  # noqa: B008
    ids = [str(next(names)) for _ in range(jobs.shortfall())]
    for id in ids:
        jobs.add(id)
    return [jobs.by_id[id] for id in ids]


@given(st.integers(1, 30), st.integers(0, 5), st.booleans(), st.randoms())
def test_jobs_that_always_die_are_replaced_a_bounded_number_of_times(target, replacements, connect, random):
    jobs = WorkerJobs(replacements, target)
    while fill(jobs) or jobs.active:
        job = random.choice(jobs.active)
        if connect:
            jobs.mark_connected(job, 0)
        jobs.mark_dead(job)
        assert len(jobs.by_id) <= (target * (replacements + 1) if connect else target + replacements)
    assert jobs.exhausted


def test_the_loss_of_a_whole_array_is_one_failure():
    jobs = WorkerJobs(1, 100)
    for job in fill(jobs):
        jobs.mark_connected(job, 0)
        jobs.mark_dead(job)
    assert jobs.shortfall() == 100


def test_the_rest_follow_once_a_trial_job_connects():
    jobs = WorkerJobs(3, 10)
    for job in fill(jobs):
        jobs.mark_dead(job)
    (trial,) = fill(jobs)
    jobs.mark_connected(trial, 0)
    assert jobs.shortfall() == 9


def test_deaths_that_are_far_apart_never_add_up():
    jobs = WorkerJobs(1, 1)
    for _ in range(10):
        (short,) = fill(jobs)
        jobs.mark_dead(short)
        (long,) = fill(jobs)
        jobs.mark_connected(long, 0)
        jobs.mark_connected(long, STABLE_SECONDS)
        jobs.mark_dead(long)
    assert jobs.failures == 0


def test_a_healthy_neighbour_does_not_excuse_a_bad_node():
    jobs = WorkerJobs(2, 2)
    good, bad = fill(jobs)
    for now in range(2):
        jobs.mark_dead(bad)
        jobs.mark_connected(good, now * STABLE_SECONDS)
        (bad,) = fill(jobs)
    jobs.mark_dead(bad)
    assert jobs.exhausted
    jobs.mark_expired(good)
    assert jobs.shortfall() == 2


def test_the_order_in_which_jobs_go():
    jobs = WorkerJobs(3, 6)
    busy, older, full, starting, empty, newer = fill(jobs)
    starting.started_at = 0
    for job in busy, full, empty:
        jobs.mark_connected(job, 0)
    jobs.target = 1
    load = {busy.id: Load(tasks=1), full.id: Load(bytes=9), empty.id: Load()}
    assert jobs.surplus(load) == [newer, older, starting, empty, full]
