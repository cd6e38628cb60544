"""States, read from the answers of real servers."""

import pytest
from plugins.pbs.tests.helpers import batch, end, handle, replaying, row, sent, status

from anybatch import State, Status, UnavailableError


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
