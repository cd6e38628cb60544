"""States, on what Volclava really answered."""

import pytest
from plugins.lsf.tests.helpers import HELD, backend, commands, handle, last, recorded, showing

from anybatch import SpecError, State, Status
from anybatch_lsf._status import states


def test_a_job_through_hold_stop_and_resume():
    seen = [backend(row, row)[0].monitor([HELD])[HELD] for row in recorded("hold_stop_resume", "bjobs -w")]
    assert " ".join(status.state for status in seen) == "held pending suspended suspended running succeeded"


@pytest.mark.parametrize("word", ["SSUSP", "UNKWN", "ZOMBI", "NEW"])
def test_a_suspended_or_unreachable_job_has_not_ended(word):
    lsf, _ = backend(*map(showing, ["RUN", word, "RUN", "DONE"]))
    assert [lsf.monitor([HELD])[HELD].state.ended for _ in range(4)] == [False, False, False, True]


def test_elements_are_told_apart_in_one_query():
    lsf, shell = backend(last("array_bkill_element", "bjobs -w 17"))
    handles = [handle(f"17[{index}]", "ke") for index in (1, 2, 3, 4)]
    found = lsf.monitor(handles)
    assert [found[each].state for each in handles] == ["succeeded", "failed", "succeeded", "failed"]
    assert commands(shell) == ["bjobs -w 17"]


def test_a_pending_job_says_why():
    lsf, _ = backend(recorded("array_throttle", "bjobs -w")[0], last("array_throttle", "bjobs -p"))
    third = handle("16[3]", "thr")
    reason = "The job array has reached its running element limit"
    assert lsf.monitor([third]) == {third: Status(State.PENDING, reason)}


def test_a_child_that_would_wait_for_ever_is_parked_and_can_be_cancelled():
    scenario, child = "dependency_failed_parent", handle("19", "afterok")
    listing = last(scenario, "bjobs -w 18")
    lsf, shell = backend(listing, last(scenario, "bjobs -p 19"), listing, last(scenario, "bkill 19"))
    reason = "Dependency condition invalid or never satisfied"
    assert lsf.monitor([child]) == {child: Status(State.SKIPPED, reason, parked=True)}
    lsf.cancel([child])
    assert commands(shell)[-1] == "bkill 19"


def test_an_unknown_id_among_known_ones_is_left_out():
    known = handle("34", "known")
    lsf, _ = backend(last("unknown_id", "bjobs -w 34"))
    assert lsf.monitor([known, handle("999999", "gone")]) == {known: Status(State.SUCCEEDED)}


@pytest.mark.parametrize("job", ["94", "94[2]"])
def test_a_strangers_job_with_our_id_is_neither_reported_nor_touched(job):
    running, ours = recorded("master_down", "bjobs -w")[0], [handle(job, "ours")]
    lsf, shell = backend(
        running, running, running, last("master_down", "bjobs -l"), last("master_down", "bhist")
    )
    assert lsf.monitor(ours) == {}
    lsf.cancel(ours)
    lsf.control(ours, "signal", "USR1")
    assert lsf.exit_info(ours) == {}
    shell.assert_done()


@pytest.mark.parametrize("job", ["0", "", "5[0]", "-u", "5 0", "5[1-9]"])
def test_an_id_that_selects_more_than_one_job_reaches_no_command(job):
    lsf, _ = backend()
    for hook in (lsf.monitor, lsf.cancel, lsf.exit_info):
        with pytest.raises(SpecError, match="not an LSF job id"):
            hook([handle(job, "x")])


def test_no_handles_means_no_command():
    lsf, _ = backend()
    assert (lsf.monitor([]), lsf.cancel([]), lsf.exit_info([])) == ({}, None, {})


@pytest.mark.parametrize(
    ("terms", "state"),
    [
        ("OWNER ADMIN FORCE_OWNER FORCE_ADMIN BUCKET_KILL", "cancelled"),
        ("RUNLIMIT CPULIMIT DEADLINE WINDOW", "timeout"),
        ("MEMLIMIT SWAP", "out_of_memory"),
        ("PREEMPT LOAD RC", "preempted"),
        ("ZOMBIE REMOVE_HUNG_JOB", "node_failure"),
        ("ORPHAN_SYSTEM", "skipped"),
        ("CWD_NOTEXIST PRE_EXEC_FAIL EXTERNAL_SIGNAL PROCESSLIMIT UNKNOWN NEW_IN_11", "failed"),
        ("REQUEUE_OWNER REQUEUE_ADMIN REQUEUE_RC OTHER", "pending"),
    ],
)
def test_termination_reasons(terms, state):
    for term in terms.split():
        assert states.status("EXIT", f"TERM_{term}") == Status(State(state), f"TERM_{term}")
