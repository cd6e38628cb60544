"""How a job ended, from its exit record and what the scheduler reported."""

from datetime import timedelta

import pytest

from anybatch import ExitInfo, State, Usage
from anybatch._engine import verdict
from anybatch._spool import exit_record

FIELDS = {"command": "x", "time": timedelta(minutes=10)}
CAUSES = ["timeout", "out_of_memory", "node_failure", "preempted", "cancelled"]


def record(code, flags, seconds=5):
    return f"start 1000000 n2\nend {code} {1 + seconds}000000 {flags} .\n".replace("  ", " ")


def decide(text, reported=None, **how):
    reported = ExitInfo(State(reported[0]), *reported[1:]) if reported else None
    return verdict.decide(text and exit_record.parse(text), reported, FIELDS, **how)


@pytest.mark.parametrize(
    ("text", "reported", "how", "state"),
    [
        (record(0, "ok"), None, {}, "succeeded"),
        (record(3, "plain"), ["timeout"], {"cancel_requested": True}, "failed"),
        *((record(0, "stop=TERM"), [cause], {}, cause) for cause in CAUSES),
        *((None, [cause], {}, cause) for cause in CAUSES),
        (record(0, "stop=TERM"), None, {"cancel_requested": True}, None),
        (record(0, "stop=TERM"), ["succeeded", 0], {"cancel_requested": True}, "cancelled"),
        (record(0, "stop=TERM", 599), ["succeeded", 0], {}, "timeout"),
        (record(0, "signal=USR2 late", 601), None, {"grace_over": True}, "timeout"),
        (record(137, "oom"), ["failed", 1], {}, "out_of_memory"),
        (record(0, "stop=TERM"), None, {"grace_over": True}, "failed"),
        (record(0, "late", 700), ["succeeded", 0], {}, "succeeded"),
        (record(0, "nodes"), None, {}, None),
        (record(139, "more"), ["timeout"], {"cancel_requested": True}, "failed"),
        (None, ["failed", 1], {}, None),
        (None, ["failed", 1], {"grace_over": True}, "failed"),
        (None, ["succeeded", 0], {"grace_over": True}, "lost"),
        (None, None, {"grace_over": True}, "lost"),
        (None, None, {"grace_over": True, "cancel_requested": True}, "cancelled"),
        ("start 1 n2\n", ["failed", None, 9], {"cancel_requested": True}, "cancelled"),
        (record(0, "plain"), None, {}, "failed"),
        (record(0, "continued unfinished=gzip"), ["succeeded", 0], {}, "failed"),
        (record(137, "oom spared"), ["failed", 1], {}, "failed"),
        (record(137, "oom spared"), ["out_of_memory"], {}, "out_of_memory"),
        (record(143, "stop=TERM suspended=20 suspended=500", 610), ["failed", 1], {}, "failed"),
        (record(143, "stop=TERM suspended=500", 1100), ["failed", 1], {}, "timeout"),
        ("start 1 n2\nnote warned\n", ["failed", None, 9], {}, "timeout"),
    ],
)
def test_the_table(text, reported, how, state):
    info = decide(text, reported, **how)
    assert (info and info.state) == state


def test_an_end_is_explained_in_a_sentence():
    assert decide(record(143, "stop=TERM", 610), ["timeout"]).reason == "stopped at its 10m limit on n2"


@pytest.mark.parametrize(
    ("peak_mib", "cpus", "state"),
    [(3, 1, "failed"), (900, 1, "out_of_memory"), (130, 8, "out_of_memory"), (0, 1, "out_of_memory")],
)
def test_a_job_that_stayed_far_below_its_memory_is_not_blamed_for_a_kill(peak_mib, cpus, state):
    reported = ExitInfo(State.FAILED, 1, usage=Usage(max_rss_bytes=peak_mib << 20))
    fields = {"command": "x", "memory": 1 << 30, "cpus": cpus}
    assert verdict.decide(exit_record.parse(record(137, "oom")), reported, fields).state == state
