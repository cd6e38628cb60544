"""How jobs ended, read from the answers of real servers."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from plugins.pbs.tests.helpers import end, row, status

from anybatch import ExitInfo, State, Status, Usage

ENDS = [
    ("openpbs/token:10", "91.pbs01", "succeeded", 0, None),
    ("openpbs/exit_3:1", "3.pbs01", "failed", 3, None),
    ("openpbs/signal:5", "4.pbs01", "failed", 137, 9),
    ("openpbs/signal:8", "14.pbs01", "failed", None, 9),
    ("openpbs/walltime:3", "10.pbs01", "timeout", None, None),
    ("openpbs/dependency_deleted_parent:11", "85.pbs01", "cancelled", 0, None),  # trapped TERM
    ("openpbs/node_down:0", "1.pbs01", "node_failure", None, None),
    ("openpbs/unknown_id:16", "57.pbs01", "cancelled", None, None),
    ("openpbs/dependency_unknown_parent:3", "59.pbs01", "skipped", None, None),
    ("openpbs/suspend_rerun:4", "17.pbs01", "succeeded", 0, None),
    ("openpbs/array_one_fails:1", "27[0].pbs01", "succeeded", 0, None),  # the array says 1
    ("openpbs/array_after_restart:1", "214[1].pbs01", "failed", 1, None),  # the array says 0
    ("openpbs/array_qdel_element:4", "32[2].pbs01", "cancelled", 143, 15),
    ("openpbs/array_qdel_whole:2", "34[2].pbs01", "cancelled", None, 15),
    ("openpbs/array_throttle:6", "82[2].pbs01", "cancelled", None, None),
    ("torque/hold_release:4", "18.torque01", "succeeded", 0, None),
    ("torque/exit_3:1", "5.torque01", "failed", 3, None),
    ("torque/signal:4", "6.torque01", "failed", 137, 9),
    ("torque/signal:7", "12.torque01", "failed", 254, None),
    ("torque/walltime:2", "1.torque01", "timeout", None, None),
    ("torque/qdel_running:3", "14.torque01", "cancelled", None, 15),
    ("torque/qdel_queued:2", "8.torque01", "cancelled", None, None),
    ("torque/array_qdel_element:3", "27[4].torque01", "cancelled", None, None),
    ("torque/dependency_array:16", "76.torque01", "skipped", None, None),
    ("torque/dependency_failed_parent:6", "30.torque01", "skipped", None, None),
]


@pytest.mark.parametrize(("answer", "job", "state", "code", "signal"), ENDS)
def test_how_a_job_ended(answer, job, state, code, signal):
    info = end(job, answer)
    assert (info.state, info.exit_code, info.signal) == (state, code, signal)
    assert status(job, answer) == Status(info.state, info.reason)


def test_an_exit_status_that_cannot_be_read_costs_only_the_code():
    answer = row("openpbs/exit_3:1")
    odd, count = re.subn(r"(Exit_status\W+)3", r'\1"3:0"', answer["stdout"])
    assert count == 1
    whole, damaged = (
        end("3.pbs01", answer | {"stdout": text}, dialect="openpbs") for text in (answer["stdout"], odd)
    )
    assert "3:0" in damaged.reason
    assert replace(damaged, exit_code=3, reason=None) == whole


def test_host_times_and_usage():
    at = datetime(2026, 12, 25, 10, 57, 46, tzinfo=UTC)
    assert end("3.pbs01", "openpbs/exit_3:1") == ExitInfo(
        State.FAILED, 3, None, None, "pbs01", at, at, Usage(0, 0)
    )
    at = datetime(2026, 12, 25, 11, 6, 18, tzinfo=UTC)
    expected = ExitInfo(State.FAILED, 3, None, None, "torque01", at, at, Usage(0, 0))
    assert end("5.torque01", "torque/exit_3:1") == expected


@pytest.mark.parametrize(
    ("code", "pro", "torque"),
    [
        (-1, "failed", "failed"),
        (-4, "node_failure", "node_failure"),
        (-10, "failed", "out_of_memory"),
        (-11, "preempted", "timeout"),
        (-14, "node_failure", "failed"),
        (-27, "out_of_memory", "failed"),
        (-29, "timeout", "failed"),
        (-99, "failed", "failed"),
    ],
)
def test_negative_codes_follow_their_dialect(code, pro, torque):
    for name, job, old, state in [
        ("openpbs/walltime:3", "10.pbs01", "-29", pro),
        ("torque/walltime:2", "1.torque01", "-11", torque),
    ]:
        answer = row(name, stdout=row(name)["stdout"].replace(old, str(code)))
        info = end(job, answer, dialect=name.partition("/")[0])
        assert (info.state, info.exit_code) == (state, None)
        assert f"exit status {code}" in info.reason


def test_a_kill_past_the_limit_is_a_timeout_without_its_own_code():
    answer = row("torque/walltime:2", stdout=row("torque/walltime:2")["stdout"].replace(">-11<", ">271<"))
    assert end("1.torque01", answer, dialect="torque").state is State.TIMEOUT


@pytest.mark.parametrize(
    ("answer", "job"),
    [
        ("openpbs/array_qdel_element:4", "32[4].pbs01"),  # never ran, and shows 1
        ("openpbs/array_qdel_element:6", "32[4].pbs01"),  # later it shows 0
        ("openpbs/array_qdel_whole:2", "34[1].pbs01"),  # succeeded, and shows a deletion
    ],
)
def test_an_element_never_borrows_its_arrays_end(answer, job):
    assert end(job, answer) is None
    assert status(job, answer) is None
