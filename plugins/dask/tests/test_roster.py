from hypothesis import given
from hypothesis import strategies as st

from anybatch_dask.roster import PROVEN_SECONDS, Roster


def fill(roster, names=iter(range(10**9))):  # noqa: B008
    ids = [str(next(names)) for _ in range(roster.shortfall())]
    for id in ids:
        roster.add(id)
    return [roster.members[id] for id in ids]


@given(st.integers(1, 30), st.integers(0, 5), st.booleans(), st.randoms())
def test_jobs_that_always_die_are_replaced_a_bounded_number_of_times(target, replacements, connect, random):
    roster = Roster(replacements, target)
    while fill(roster) or roster.staying:
        member = random.choice(roster.staying)
        if connect:
            roster.saw(member, 0)
        roster.died(member)
        assert len(roster.members) <= (target * (replacements + 1) if connect else target + replacements)
    assert roster.exhausted


def test_the_loss_of_a_whole_array_is_one_strike():
    roster = Roster(1, 100)
    for member in fill(roster):
        roster.saw(member, 0)
        roster.died(member)
    assert roster.shortfall() == 100


def test_the_rest_follow_once_a_trial_job_connects():
    roster = Roster(3, 10)
    for member in fill(roster):
        roster.died(member)
    (trial,) = fill(roster)
    roster.saw(trial, 0)
    assert roster.shortfall() == 9


def test_deaths_that_are_far_apart_never_add_up():
    roster = Roster(1, 1)
    for _ in range(10):
        (short,) = fill(roster)
        roster.died(short)
        (long,) = fill(roster)
        roster.saw(long, 0)
        roster.saw(long, PROVEN_SECONDS)
        roster.died(long)
    assert roster.strikes == 0


def test_a_healthy_neighbour_does_not_excuse_a_bad_node():
    roster = Roster(2, 2)
    good, bad = fill(roster)
    for now in range(2):
        roster.died(bad)
        roster.saw(good, now * PROVEN_SECONDS)
        (bad,) = fill(roster)
    roster.died(bad)
    assert roster.exhausted
    roster.expired(good)
    assert roster.shortfall() == 2


def test_the_order_in_which_jobs_go():
    roster = Roster(3, 6)
    busy, older, full, starting, empty, newer = fill(roster)
    starting.started = 0
    for member in busy, full, empty:
        roster.saw(member, 0)
    roster.target = 1
    load = {busy.id: (1, 0), full.id: (0, 9), empty.id: (0, 0)}
    assert roster.surplus(load) == [newer, older, starting, empty, full]
