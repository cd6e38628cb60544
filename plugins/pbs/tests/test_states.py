"""States and ends, read from the answers of real servers."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from plugins.pbs.tests.helpers import batch, handle, replaying, row, sent

from anybatch import ExitInfo, State, Status, UnavailableError, Usage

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


def status(job, *rows):
    return replaying(*rows)[0].monitor([handle(job)]).get(handle(job))


def end(job, *rows, dialect=None):
    return replaying(*rows, dialect=dialect)[0].exit_info([handle(job)]).get(handle(job))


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


@pytest.mark.parametrize(
    ("answer", "job", "state"),
    [
        ("openpbs/hold_release:1", "16.pbs01", "held"),
        ("openpbs/hold_release:5", "16.pbs01", "running"),  # held while it ran
        ("openpbs/hold_release:11", "55.pbs01", "pending"),
        ("openpbs/suspend_rerun:1", "17.pbs01", "suspended"),
        ("openpbs/suspend_rerun:2", "17.pbs01", "held"),
        ("openpbs/suspend_rerun:3", "17.pbs01", "running"),  # with an earlier start's exit status
        ("openpbs/bad_output_path:2", "77.pbs01", "running"),  # E, with exit status 0
        ("openpbs/array_throttle:1", "29[2].pbs01", "pending"),
        ("openpbs/array_throttle:4", "82[2].pbs01", "held"),
        ("torque/hold_release:1", "18.torque01", "held"),
        ("torque/array_throttle:1", "25[1].torque01", "running"),
        ("torque/array_throttle:1", "25[2].torque01", "pending"),  # H, for the throttle
    ],
)
def test_an_open_job(answer, job, state):
    assert status(job, answer).state == state
    assert end(job, answer) is None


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


def test_a_hold_after_failed_starts_is_parked():
    expected = Status(State.FAILED, "job held, too many failed attempts to run", parked=True)
    assert status("78.pbs01", "openpbs/bad_output_path:5") == expected


def test_a_child_of_a_live_parent_is_pending():
    backend, shell = replaying("openpbs/dependency_failed_parent:6")
    found = backend.monitor([handle("37.pbs01"), handle("38.pbs01")])
    assert [status.state for status in found.values()] == [State.HELD, State.PENDING]
    assert len(sent(shell)) == 1


def test_a_child_that_would_be_held_for_ever_is_parked():
    child = "openpbs/dependency_deleted_parent:6"
    unknown = row("openpbs/unknown_id:3", stderr="qstat: Unknown Job Id 43.pbs01\n")
    found = status("45.pbs01", child, unknown, child)
    assert (found.state, found.parked) == (State.SKIPPED, True)
    assert "43.pbs01" in found.reason


def test_a_child_is_not_parked_while_its_parent_cannot_be_seen():
    found = status("45.pbs01", "openpbs/dependency_deleted_parent:6", "openpbs/server_down:1")
    assert found.state is State.PENDING


def test_an_unknown_state_keeps_the_job_alive():
    text = row("openpbs/exit_3:1")["stdout"].replace('"job_state":"F"', '"job_state":"Z"')
    backend, _ = replaying(row("openpbs/exit_3:1", stdout=text), dialect="openpbs")
    assert backend.monitor([handle("3.pbs01")])[handle("3.pbs01")].state is State.RUNNING


@pytest.mark.parametrize(
    ("answer", "job"), [("openpbs/exit_3:1", "3.pbs01"), ("torque/exit_3:1", "5.torque01")]
)
def test_a_strangers_job_with_our_id_is_not_reported(answer, job):
    ours, reused = handle(job, "fails"), handle(job, "k3f9x2aaaaaa")
    backend, _ = replaying(answer, answer)
    assert list(backend.monitor([ours, reused])) == list(backend.exit_info([ours, reused])) == [ours]


def test_one_jobs_invalid_json_hides_no_state():
    backend, shell = replaying("openpbs/bulk_invalid_json:3", "openpbs/bulk_invalid_json:4")
    found = backend.monitor([handle(f"{number}.pbs01") for number in (209, 210, 211)])
    assert [status.state for status in found.values()] == ["failed", "succeeded", "succeeded"]
    shell.assert_done()


def test_a_bad_escape_in_one_job_hides_no_state():
    """Field fault 14: `\\q` in one job's text."""
    good = row("openpbs/bulk_invalid_json:3")["stdout"].replace('"X":1.', '"X":"1"')
    jobs = [handle(f"{number}.pbs01") for number in (209, 210, 211)]
    expected = replaying(row("openpbs/bulk_invalid_json:3", stdout=good), dialect="openpbs")[0].exit_info(
        jobs
    )
    bad = row("openpbs/bulk_invalid_json:3", stdout=good.replace('"X":"1"', r'"X":"a\q"'))
    backend, shell = replaying(bad, "openpbs/bulk_invalid_json:4", dialect="openpbs")
    assert backend.exit_info(jobs) == expected
    assert len(expected) == 3
    shell.assert_done()


@pytest.mark.parametrize(
    ("invalid", "text", "job"),
    [
        ("openpbs/odd_arguments:21", "openpbs/odd_arguments:22", "115.pbs01"),  # a bad escape
        ("openpbs/odd_arguments:37", "openpbs/odd_arguments:38", "137.pbs01"),  # control bytes
    ],
)
def test_arguments_that_spoil_json(invalid, text, job):
    backend, shell = replaying(invalid, text)
    assert backend.monitor([handle(job)])[handle(job)].state is State.HELD
    shell.assert_done()


def test_an_element_that_torque_has_yet_to_make_is_pending():
    listing, last = "torque/array_being_made:0", handle("24[299].torque01")
    assert status(last.id, listing) == Status(State.PENDING)
    assert replaying(listing)[0].monitor([handle(last.id, "k3f9x2aaaaaa")]) == {}
    with pytest.raises(UnavailableError, match="still making"):
        replaying(listing)[0].cancel([last])
    backend, shell = replaying(listing, "torque/exit_3:0")
    backend.submit(batch(after=(last,)))
    assert sent(shell)[-1][-1] == "depend=afteranyarray:24[].torque01"


def test_invalid_utf8_in_json():
    assert end("212.pbs01", "openpbs/bulk_invalid_json:8", "openpbs/bulk_invalid_json:9").exit_code == 0


@pytest.mark.parametrize(
    ("answer", "job"), [("torque/odd_values:39", "67.torque01"), ("torque/odd_values:47", "70.torque01")]
)
def test_bytes_that_xml_forbids(answer, job):
    assert status(job, answer).state is State.HELD


def test_unknown_ids_among_known_ones():
    for answer, jobs in [
        ("openpbs/unknown_id:4", ["56.pbs01", "999999.pbs01", "57.pbs01"]),
        ("torque/unknown_id:3", ["41.torque01", "999999.torque01", "42.torque01"]),  # two documents
    ]:
        backend, shell = replaying(answer)
        assert [found.id for found in backend.monitor(list(map(handle, jobs)))] == jobs[::2]
        assert [argv[-3:] for argv in sent(shell)] == [jobs]


def test_a_job_that_json_leaves_out_in_silence_is_asked_for_again():
    backend, shell = replaying("openpbs/token:10", "openpbs/exit_3:2")
    assert len(backend.monitor([handle("91.pbs01"), handle("3.pbs01")])) == 2
    assert sent(shell)[1] == ["qstat", "-t", "-x", "-f", "3.pbs01"]


def test_without_history():
    off = "openpbs/history_disabled:3"
    backend, shell = replaying(off, "openpbs/history_disabled:4")
    assert backend.monitor([handle("167.pbs01")]) == {handle("167.pbs01"): Status(State.RUNNING)}
    assert ["-x" in argv for argv in sent(shell)] == [True, False]
    assert status("167.pbs01", off, "openpbs/history_disabled:6") is None
    assert status("80.torque01", "torque/history_disabled:2") is None


@pytest.mark.parametrize(
    ("answer", "job"),
    [
        ("openpbs/server_down:1", "165.pbs01"),  # a valid envelope with no jobs
        ("openpbs/server_down:2", "165.pbs01"),
        ("openpbs/history_disabled:3", "167.pbs01"),  # the same, with exit code 0
        ("openpbs/token:14", "91.pbs01"),  # a table
        ("openpbs/unknown_id:3", "3.pbs01"),  # about another job
        ("torque/server_down:1", "82.torque01"),
        ("torque/version:3", "82.torque01"),  # usage
    ],
)
@pytest.mark.parametrize("hook", ["monitor", "exit_info", "cancel"])
def test_no_answer_is_not_an_empty_queue(answer, job, hook):
    backend, _ = replaying(*[answer] * 3)
    with pytest.raises(UnavailableError):
        getattr(backend, hook)([handle(job)])


@pytest.mark.parametrize(
    ("first", "second", "job"),
    [
        ("openpbs/exit_3:1", "openpbs/exit_3:2", "3.pbs01"),
        ("torque/exit_3:1", "torque/exit_3:2", "5.torque01"),
    ],
)
def test_an_answer_cut_short_anywhere_ends_nothing(first, second, job):
    texts = [row(name)["stdout"].rstrip() for name in (first, second)]
    for length in range(max(map(len, texts))):
        cut = [row(first, stdout=text[: min(length, len(text) - 1)]) for text in texts]
        with pytest.raises(UnavailableError):
            replaying(*cut, dialect=first.partition("/")[0])[0].monitor([handle(job)])


def test_an_unknown_id_that_is_cut_short_is_not_another_job():
    whole = row("openpbs/unknown_id:3")
    cut = whole | {"stderr": whole["stderr"].partition("999999")[0] + "99"}
    with pytest.raises(UnavailableError):
        replaying(cut, cut, dialect="openpbs")[0].monitor([handle("99.pbs01")])


def test_what_came_before_a_broken_link_is_no_answer():
    with pytest.raises(UnavailableError):
        end("3.pbs01", row("openpbs/exit_3:1", rc=255), dialect="openpbs")


def test_a_banner_around_the_answer():
    for name, job in [("openpbs/exit_3:1", "3.pbs01"), ("torque/exit_3:1", "5.torque01")]:
        answer = row(name, stdout=f"Welcome to the cluster\n{row(name)['stdout']}Goodbye\n")
        assert end(job, answer, dialect=name.partition("/")[0]).exit_code == 3


def test_an_array_is_one_id_and_many_jobs_are_few_calls():
    backend, shell = replaying("openpbs/array_one_fails:1")
    assert len(backend.monitor([handle(f"27[{index}].pbs01") for index in range(3)])) == 3
    assert sent(shell) == [["qstat", "-t", "-x", "-f", "-F", "json", "-E", "27[].pbs01"]]
    jobs = [f"{number}.pbs01" for number in range(1000)]
    unknown = row("openpbs/unknown_id:3", stderr="".join(f"qstat: Unknown Job Id {job}\n" for job in jobs))
    backend, shell = replaying(*[unknown] * 5, dialect="openpbs")
    assert backend.monitor(list(map(handle, jobs))) == {}
    shell.assert_done()
