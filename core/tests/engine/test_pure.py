"""The verdict table, the record's parser, the planner and the pace."""

import functools
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import ExitInfo, State
from anybatch._engine import batching as plan
from anybatch._engine import rate_limit as pace
from anybatch._engine import verdict
from anybatch._spool import exit_record as records

FIELDS = {"command": "x", "time": timedelta(minutes=10)}
CAUSES = ["timeout", "out_of_memory", "node_failure", "preempted", "cancelled"]


def record(code, flags, seconds=5):
    return f"start 1000000 n2\nend {code} {1 + seconds}000000 {flags} .\n".replace("  ", " ")


def decide(text, word=None, **how):
    word = ExitInfo(State(word[0]), *word[1:]) if word else None
    return verdict.decide(text and records.parse(text), word, FIELDS, **how)


@pytest.mark.parametrize(
    ("text", "word", "how", "state"),
    [
        (record(0, "ok"), None, {}, "succeeded"),
        (record(3, "plain"), ["timeout"], {"asked": True}, "failed"),
        *((record(0, "stop=TERM"), [cause], {}, cause) for cause in CAUSES),
        *((None, [cause], {}, cause) for cause in CAUSES),
        (record(0, "stop=TERM"), None, {"asked": True}, None),
        (record(0, "stop=TERM"), ["succeeded", 0], {"asked": True}, "cancelled"),
        (record(0, "stop=TERM", 599), ["succeeded", 0], {}, "timeout"),
        (record(0, "signal=USR2 late", 601), None, {"waited": True}, "timeout"),
        (record(137, "oom"), ["failed", 1], {}, "out_of_memory"),
        (record(0, "stop=TERM"), None, {"waited": True}, "failed"),
        (record(0, "late", 700), ["succeeded", 0], {}, "succeeded"),
        (record(0, "nodes"), None, {}, None),
        (record(139, "more"), ["timeout"], {"asked": True}, "failed"),
        (None, ["failed", 1], {}, None),
        (None, ["failed", 1], {"waited": True}, "failed"),
        (None, ["succeeded", 0], {"waited": True}, "lost"),
        (None, None, {"waited": True}, "lost"),
        (None, None, {"waited": True, "asked": True}, "cancelled"),
        ("start 1 n2\n", ["failed", None, 9], {"asked": True}, "cancelled"),
        ("start 1 n2\nnote warned\n", ["failed", None, 9], {}, "timeout"),
    ],
)
def test_the_table(text, word, how, state):
    info = decide(text, word, **how)
    assert (info and info.state) == state


def test_an_end_is_explained_in_a_sentence():
    assert decide(record(143, "stop=TERM", 610), ["timeout"]).reason == "stopped at its 10m limit on n2"


tokens = [
    "start ",
    "end ",
    "note ",
    "0 ",
    "9" * 17,
    " ok",
    " plain",
    " .",
    "\n",
    "\n",
    "aside",
    "setup=",
    "0m0,5s ",
    "0m1.0s",
    "\0",
]


@given(st.lists(st.sampled_from(tokens) | st.text(max_size=2)).map("".join))
def test_any_text_is_a_record_and_success_needs_a_whole_end(text):
    info = decide(text, ["succeeded", 0], waited=True)
    assert info.state.ended
    assert info.state is not State.SUCCEEDED or " .\n" in text.replace("\0", "")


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
