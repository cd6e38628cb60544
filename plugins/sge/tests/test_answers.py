"""Reading Grid Engine's answers. The files in data/ were recorded from Son of Grid Engine 8.1.9."""

import contextlib
import fnmatch
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.sge.tests.helpers import BANNER, DATA, answering, handle, make_batch, states

from anybatch import AnybatchError, QueueFullError, RejectedError, SpecError, State, UnavailableError
from anybatch.testing import ReplayShell
from anybatch_sge import GridEngine
from anybatch_sge._accounting import name_pattern
from anybatch_sge._ids import format_ids

QSTAT, QACCT, QCONF = ((DATA / name).read_text() for name in ("qstat.xml", "qacct.txt", "qconf-sc.txt"))
RUNNING_TASK, PARKED, KILLED = handle("1.1", "a" * 12), handle("2", "b" * 12), handle("4", "d" * 12)
DOWN = {
    "rc": 1,
    "stdout": 'unable to send message to qmaster using port 30052 on host "localhost": got send error\n',
    "stderr": "error: commlib error: got select error (Connection refused)\n",
}


def record(**changes):
    """The recorded kill at h_rt, with some values changed."""
    kept = [line for line in QACCT.splitlines() if line.split()[0] not in changes]
    return "\n".join([*kept, *(f"{key} {value}" for key, value in changes.items()), ""])


def test_rows_of_waiting_tasks_are_spread_over_their_handles():
    tasks = [handle(f"1.{task}", "a" * 12) for task in range(1, 11)]
    found = states(answering(("qstat", QSTAT)), tasks)
    assert " ".join(map(str, found)) == "running None pending held pending held pending pending pending None"


@pytest.mark.parametrize(
    ("letters", "state"),
    [
        *[(letters, State.RUNNING) for letters in ("t", "hr", "Rr", "dr", "dRr", "dS", "P", "Xqw", "R")],
        *[(letters, State.SUSPENDED) for letters in ("s", "S", "T", "RtS")],
        *[(letters, State.PENDING) for letters in ("qw", "Rq")],
        ("hRq", State.HELD),
    ],
)
def test_state_letters(letters, state):
    sge = answering(("qstat", QSTAT.replace("<state>r<", f"<state>{letters}<")))
    assert states(sge, [RUNNING_TASK]) == [state]


@pytest.mark.parametrize(
    "answer",
    [
        DOWN,
        {"rc": None},
        "",
        "<comunication_error/>",
        "<job_info/>",
        QSTAT[:900],
        QSTAT.replace("JB_name", "name"),
    ],
)
def test_a_bad_answer_is_not_an_empty_queue(answer):
    with pytest.raises(UnavailableError):
        answering(("qstat", answer)).monitor([RUNNING_TASK])


def test_odd_bytes_in_one_job_hide_no_other():
    sge = answering(("qstat", QSTAT.replace("b" * 12, "b\x01\udcff")))
    assert states(sge, [RUNNING_TASK]) == [State.RUNNING]


def test_an_error_state_waits_for_its_reason():
    with pytest.raises(UnavailableError):
        answering(("qstat", QSTAT), ("qstat", DOWN)).monitor([PARKED])


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (DOWN, UnavailableError),
        ({"rc": 255, "stderr": "ssh: connection lost"}, UnavailableError),
        ({"rc": 1, "stdout": "denied: not today\n"}, RejectedError),
    ],
)
def test_a_failed_qdel_is_reported(answer, error):
    with pytest.raises(error):
        answering(("qstat", QSTAT), ("qdel", answer)).cancel([RUNNING_TASK])


def test_a_job_that_ends_just_before_qdel_is_no_error():
    gone = {"argv": ["qdel", "1.1-1"], "rc": 1, "stdout": 'job "1" task "1" does not exist\n'}
    shell = ReplayShell([{"argv": ["qstat"], "stdout": QSTAT}, gone], match="program")
    GridEngine(shell).cancel([RUNNING_TASK])
    assert shell.calls[-1].argv == ("qdel", "1.1-1")


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (
            {"rc": 1, "stderr": f"{DOWN['stderr']}Unable to run job: {DOWN['stdout']}Exiting.\n"},
            UnavailableError,
        ),
        ({"rc": 0, "stdout": "something else\n"}, UnavailableError),
        ({"rc": 1}, UnavailableError),
        (
            {"rc": 25, "stderr": "Unable to run job: job rejected: only 1 jobs are allowed per cluster\n"},
            QueueFullError,
        ),
    ],
)
def test_only_a_clear_refusal_says_that_nothing_was_submitted(answer, error):
    with pytest.raises(error):
        answering(("qsub", answer)).submit(make_batch(Path("/spool")))


@pytest.mark.parametrize(
    ("changes", "state", "code"),
    [
        ({}, State.TIMEOUT, 137),
        ({"maxvmem": "100.001MB", "ru_wallclock": "0s"}, State.OUT_OF_MEMORY, 137),
        ({"maxvmem": "60.000MB"}, State.TIMEOUT, 137),  # over one slot's share, but within the job's
        ({"failed": "100 : assumedly after job"}, State.FAILED, 137),
        ({"failed": "28 : changing into working directory", "exit_status": 0}, State.FAILED, None),
        ({"failed": 0, "exit_status": 0}, State.SUCCEEDED, 0),
        # Univa's and Altair's codes and fields, from their manuals.
        ({"failed": 44}, State.TIMEOUT, 137),
        ({"failed": 52}, State.OUT_OF_MEMORY, 137),
        ({"failed": 100, "deleted_by": "root@localhost"}, State.CANCELLED, 137),
    ],
)
def test_accounting_codes(changes, state, code):
    info = answering(("qacct", record(**changes))).exit_info([KILLED])[KILLED]
    assert (info.state, info.exit_code) == (state, code)


def test_the_last_run_counts_and_a_requeue_is_no_end():
    requeued = record(failed="25 : rescheduling", exit_status=0)
    assert answering(("qacct", requeued)).exit_info([KILLED]) == {}
    assert answering(("qacct", requeued + QACCT)).exit_info([KILLED])[KILLED].state is State.TIMEOUT


def test_univas_times_are_read():
    info = answering(("qacct", record(start_time="08/07/2019 16:55:36.043"))).exit_info([KILLED])[KILLED]
    assert info.started.isoformat() == "2019-08-07T16:55:36.043000+00:00"


def test_accounting_that_is_late_or_off_knows_nothing():
    late = {"rc": 1, "stderr": "error: job name dddddddddddd* not found\n"}
    off = {
        "rc": 1,
        "stdout": "no jobs running since startup\n",
        "stderr": "accounting: No such file or directory",
    }
    for sge in (answering(("qacct", late)), answering(("qacct", off)), answering(accounting=False)):
        assert sge.exit_info([KILLED]) == {}


def test_accounting_that_cannot_be_read_is_no_answer():
    with pytest.raises(UnavailableError):
        answering(("qacct", QACCT[:300])).exit_info([KILLED])


@given(st.sets(st.from_regex("[a-z][a-z0-9]{11}", fullmatch=True), min_size=1))
def test_one_pattern_matches_every_token(tokens):
    assert all(fnmatch.fnmatchcase(f"{token}-name", name_pattern(tokens)) for token in tokens)


@given(st.sets(st.tuples(st.integers(1, 3), st.integers(1, 12))))
def test_ranges_name_just_the_given_tasks(tasks):
    words = format_ids([handle("9"), *(handle(f"{job}.{task}") for job, task in tasks)])
    assert words.pop() == "9"
    spans = (map(int, re.split("[.-]", word)) for word in words)
    assert [(job, task) for job, low, high in spans for task in range(low, high + 1)] == sorted(tasks)


def cuts(text):
    return [text[:end] for end in range(len(text))]


@pytest.mark.parametrize(("size", "answer"), [(1, "27\n"), (6, "27.1-6:1\n")])
def test_a_submit_gives_the_true_id_or_none(size, answer):
    batch = make_batch(Path("/spool"), size=size)
    assert answering(("qsub", BANNER + answer + BANNER)).submit(batch)[-1] == ("27.6" if size > 1 else "27")
    doubtful = [*cuts(answer), f"100\n{answer[:1]}", {"rc": 255, "stdout": "100\n"}]
    doubtful.append({"rc": 1, "stdout": answer, "stderr": "qsub: a site's wrapper failed\n"})
    for said in doubtful + [f"100\n{answer}", f"{answer}100\n"] * (size == 1):
        with pytest.raises(UnavailableError):
            answering(("qsub", said)).submit(batch)


def test_a_login_banner_changes_no_state():
    for program, text, hook, job in [
        ("qstat", QSTAT, "monitor", RUNNING_TASK),
        ("qacct", QACCT, "exit_info", KILLED),
    ]:
        plain, noisy = (answering((program, said)) for said in (text, BANNER + text + BANNER))
        assert getattr(noisy, hook)([job]) == getattr(plain, hook)([job]) != {}


def test_a_queue_that_is_cut_anywhere_is_no_answer():
    for cut in cuts(QSTAT.rstrip()):
        with pytest.raises(UnavailableError):
            answering(("qstat", cut)).monitor([RUNNING_TASK])


def test_accounting_that_is_cut_inside_a_line_or_before_the_usage_is_no_answer():
    for cut in cuts(QACCT):
        if not cut.endswith("\n") or "maxvmem" not in cut:
            with pytest.raises(UnavailableError):
                answering(("qacct", cut)).exit_info([KILLED])


def test_a_broken_link_hides_no_cause():
    broken = {"rc": 255, "stderr": "ssh: connection lost"}
    with pytest.raises(UnavailableError):
        answering(("qacct", record(category="-q short.q")), ("qconf", broken)).exit_info([KILLED])
    with pytest.raises(UnavailableError):
        answering(("qstat", QSTAT), ("qstat", broken)).monitor([PARKED])


@pytest.mark.parametrize(
    ("wanted", "answers"),
    [
        ({"memory": 1 << 30}, [QCONF[: QCONF.index("mem_free")] + "mem_f"]),
        ({"cpus": 2}, [""]),
        ({"cpus": 2}, ["sm"]),
        ({"cpus": 2}, ["smp\n", ""]),
        ({"cpus": 2}, ["smp\n", "allocation_rule $pe_sl"]),
    ],
)
def test_part_of_a_sites_settings_neither_refuses_nor_changes_a_request(wanted, answers):
    with pytest.raises(UnavailableError):
        answering(*(("qconf", said) for said in answers)).preview(make_batch(Path("/spool"), **wanted))


@pytest.mark.parametrize("said", ["", BANNER, "<site>\ndefault\nlocal"])
def test_a_site_is_never_named_after_half_an_answer(said):
    with pytest.raises(UnavailableError):
        answering(("sh", said)).capabilities()


def damaged(text):
    def splice(start, length, insert):
        return text[:start] + insert + text[start + length :]

    return st.text() | st.builds(splice, st.integers(0, len(text)), st.integers(0, 30), st.text(max_size=9))


@given(damaged(QSTAT), damaged(QACCT), damaged(QCONF), st.text(), st.sampled_from([0, 1]))
def test_any_answer_gives_a_result_or_one_of_our_errors(queue, accounting, resources, other, code):
    other = {"stdout": other + "\n", "stderr": other, "rc": code}
    batch = make_batch(Path("/spool"), memory=1 << 30)
    for attempt in (
        lambda: answering(("qstat", queue), ("qstat", other)).monitor([RUNNING_TASK, PARKED]),
        lambda: answering(("qacct", accounting), ("qconf", other)).exit_info([KILLED]),
        lambda: answering(("qconf", resources), ("qsub", other)).submit(batch),
        lambda: answering(("qstat", queue), ("qacct", accounting)).find(batch) or [],
        lambda: answering(("qstat", queue), ("qdel", other)).cancel([RUNNING_TASK]) or [],
        lambda: [answering(("sh", other), ("qstat", other)).capabilities()],
        lambda: [answering(("qconf", "smp\n"), ("qconf", other)).preview(make_batch(Path("/s"), cpus=2))],
    ):
        with contextlib.suppress(AnybatchError):
            assert isinstance(attempt(), dict | list)


@given(damaged(QSTAT), damaged(QACCT))
def test_a_damaged_answer_ends_no_live_job_and_makes_no_success(queue, accounting):
    with contextlib.suppress(UnavailableError):
        status = answering(("qstat", queue), ("qstat", QSTAT)).monitor([RUNNING_TASK]).get(RUNNING_TASK)
        # One letter more or less can spell the error state, which is then no garbage.
        assert not (status and status.state.ended) or re.search(
            r"<state>\s*[a-zA-Z]*E", queue.split(PARKED.token)[0]
        )
    with contextlib.suppress(UnavailableError):
        infos = answering(("qacct", accounting), ("qconf", "")).exit_info([RUNNING_TASK, KILLED])
        assert RUNNING_TASK not in infos
        assert all(info.state is not State.SUCCEEDED for info in infos.values())


@given(st.text(), st.text(), st.sampled_from([0, 1]))
def test_garbage_ends_no_job(stdout, stderr, code):
    garbage = {"stdout": stdout, "stderr": stderr, "rc": code}
    with pytest.raises(UnavailableError):
        answering(("qstat", garbage)).monitor([RUNNING_TASK, PARKED])
    with pytest.raises(UnavailableError):
        answering(("qacct", garbage)).exit_info([RUNNING_TASK, KILLED])


@given(st.lists(st.text("-lN '\"\\=a\0"), max_size=4) | st.text() | st.integers())
def test_any_native_value_is_refused_or_keeps_the_name(native):
    batch = make_batch(Path("/spool"), native=native)
    with contextlib.suppress(SpecError):
        words = shlex.split(answering().preview(batch))
        assert [words[at + 1] for at, word in enumerate(words) if word == "-N"] == [batch.name]
