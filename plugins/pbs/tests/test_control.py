"""Cancels and controls, and what their answers mean."""

import pytest
from plugins.pbs.tests.helpers import TOKEN, handle, replaying, sent

from anybatch import (
    RejectedError,
    UnavailableError,
)


@pytest.mark.parametrize(
    ("indices", "expected"), [([1, 2, 3], ["29[].pbs01"]), ([1, 3], ["29[1].pbs01", "29[3].pbs01"])]
)
def test_cancel_names_an_array_only_for_all_of_it(indices, expected):
    backend, shell = replaying("openpbs/array_throttle:1", "openpbs/array_qdel_whole:1")
    backend.cancel([handle(f"29[{index}].pbs01") for index in indices])
    assert sent(shell)[1] == ["qdel", *expected]


def test_a_stranger_and_an_ended_job_are_left_alone():
    backend, shell = replaying(*["openpbs/unknown_id:4"] * 3)
    jobs = [handle("56.pbs01"), handle("57.pbs01", TOKEN)]
    backend.cancel(jobs)
    backend.control(jobs, "hold", None)
    backend.control(jobs, "signal", "USR1")
    assert {argv[0] for argv in sent(shell)} == {"qstat"}


@pytest.mark.parametrize(
    ("listing", "job", "answer"),
    [
        ("openpbs/hold_release:5", "16.pbs01", "openpbs/unknown_id:15"),
        ("openpbs/array_throttle:1", "29[1].pbs01", "openpbs/array_qdel_element:5"),
        ("torque/hold_release:1", "18.torque01", "torque/qdel_finished:1"),
        ("torque/hold_release:1", "18.torque01", "torque/unknown_id:5"),
    ],
)
def test_a_job_that_ends_just_before_its_cancel_is_no_error(listing, job, answer):
    backend, shell = replaying(listing, answer)
    backend.cancel([handle(job)])
    shell.assert_done()


def test_a_cancel_that_did_not_arrive():
    with pytest.raises(UnavailableError):
        replaying("openpbs/hold_release:5", "openpbs/server_down:4")[0].cancel([handle("16.pbs01")])
    with pytest.raises(UnavailableError):
        replaying("torque/hold_release:1", "torque/server_down:3")[0].cancel([handle("18.torque01")])


@pytest.mark.parametrize(
    ("action", "value", "argv"),
    [("hold", None, ["qhold"]), ("release", None, ["qrls"]), ("priority", -3, ["qalter", "-p", "-3"])],
)
def test_controls(action, value, argv):
    done = {"argv": argv}
    backend, shell = replaying("openpbs/array_throttle:1", done, "openpbs/array_throttle:1")
    backend.control([handle("29[2].pbs01"), handle("29[3].pbs01")], action, value)
    assert sent(shell)[1] == [*argv, "29[].pbs01"]
    with pytest.raises(RejectedError, match="whole group"):
        backend.control([handle("29[2].pbs01")], action, value)
    backend, shell = replaying("torque/array_throttle:1", done)
    backend.control([handle("25[1].torque01"), handle("25[2].torque01")], action, value)
    assert sent(shell)[1] == [*argv, "25[2].torque01"]


def test_a_refused_control():
    with pytest.raises(RejectedError, match="Invalid request"):
        backend, _ = replaying("openpbs/hold_release:11", "openpbs/array_qdel_element:3")
        backend.control([handle("55.pbs01")], "hold", None)
