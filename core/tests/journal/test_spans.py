"""Keys as runs."""

from hypothesis import given
from hypothesis import strategies as st

from anybatch._journal import spans

KEYS = st.sets(st.integers(0, 40))
RUNS = st.builds(range, st.integers(0, 40), st.integers(0, 40))


def keys(runs):
    return [pk for run in runs for pk in run]


@given(KEYS)
def test_spans_hold_exactly_their_keys(pks):
    assert keys(spans.of(pks)) == sorted(pks)


@given(st.lists(RUNS))
def test_merged_runs_are_as_few_as_can_be(runs):
    assert spans.merge(runs) == spans.of(keys(runs))


@given(KEYS, RUNS.filter(bool))
def test_clipping_keeps_what_lies_within(pks, bounds):
    assert spans.clip(spans.of(pks), bounds) == spans.of(pk for pk in pks if pk in bounds)
