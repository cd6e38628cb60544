"""No answer, an answer that cannot be read, and "you may not".

The messages were seen on Son of Grid Engine 8.1.9. Those marked OCS are from the `msg_*.h` files of Open
Cluster Scheduler 9.1.4.
"""

from pathlib import Path

import pytest
from plugins.sge.tests.helpers import BANNER, DATA, answering, handle, make_batch, replaying, states

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    State,
    UnavailableError,
    UnknownParentError,
    UnreadableError,
)
from anybatch_sge import GridEngine

QSTAT, QACCT = ((DATA / name).read_text() for name in ("qstat.xml", "qacct.txt"))
TASK, WAITING_TASK, KILLED = handle("1.1", "a" * 12), handle("1.3", "a" * 12), handle("4", "d" * 12)
BATCH = make_batch(Path("/spool"), token="a" * 12, size=9)
NO_QUEUE_ADMITS = "warning: root's job is not allowed to run in any queue"
NOISE = f"{BANNER}qmaster upgrade on Monday: expect a timeout. Only 9 jobs are allowed per user.\n"


def kind_of(call, *args):
    with pytest.raises(AnybatchError) as caught:
        call(*args)
    return caught.type


@pytest.mark.parametrize("noise", ["", NOISE])
@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (
            'unable to send message to qmaster using port 1 on host "localhost": got send error',
            UnavailableError,
        ),
        ('request limit "*:*:*:*:*=50" exceeded', UnavailableError),  # OCS
        ('denied: host "localhost" is not a submit host', ConfigError),
        ('denied: host "localhost" is no submit host', ConfigError),  # OCS
        ('denied: host "localhost" is neither submit nor admin host', ConfigError),  # OCS
        ("failed to munge decode authinfo: Expired credential", ConfigError),  # OCS
        ("uid mismatch between munge (1000) and auth_info (0)", ConfigError),  # OCS
        ('could not get environment variable SGE_QMASTER_PORT or service "sge_qmaster"', ConfigError),  # OCS
        ("Please set the environment variable SGE_ROOT.", ConfigError),
    ],
)
def test_every_command_tells_an_outage_from_a_denial(line, kind, noise):
    def failed(text):
        return {"rc": 1, "stdout": noise, "stderr": f"{noise}{text}\n"}

    error, listing = failed(f"error: {line}"), ("qstat", QSTAT)
    refusal = failed(f"Unable to run job: {line}\nExiting.")
    on_stdout = {"rc": 1, "stdout": f"{noise}{line}\n"}
    assert {
        kind_of(answering(("qsub", refusal)).submit, BATCH),
        kind_of(answering(("qconf", error)).submit, make_batch(Path("/spool"), memory=1 << 30)),
        kind_of(answering(("qconf", error)).submit, make_batch(Path("/spool"), cpus=2)),
        kind_of(answering(("qstat", error)).monitor, [TASK]),
        kind_of(answering(("qstat", error)).find, BATCH),
        kind_of(answering(("qacct", error)).exit_info, [KILLED]),
        kind_of(answering(listing, ("qdel", on_stdout)).cancel, [TASK]),
        kind_of(answering(listing, ("qhold", on_stdout)).control, [TASK], "hold", None),
    } == {kind}


@pytest.mark.parametrize("noise", ["", NOISE])
@pytest.mark.parametrize(
    ("code", "words", "kind"),
    [
        (25, "job rejected: only 1 jobs are allowed per user (current job count: 6)", QueueFullError),
        (25, "job rejected: Only 1 jobs are allowed per cluster.", QueueFullError),  # OCS
        (1, "job rejected: you tried to submit a job with more than 2 tasks", ArrayTooLargeError),
        (1, "job rejected: You try to submit a job with more than 2 tasks.", ArrayTooLargeError),  # OCS
        (1, "JSV temporarily rejected job.", QueueClosedError),  # OCS
        (1, "job rejected: root@localhost is not allowed to submit jobs", ConfigError),
        (1, f"{NO_QUEUE_ADMITS}\nerror: no suitable queues", ConfigError),
        (1, f'{NO_QUEUE_ADMITS}\nYour job 15 ("STDIN") has been submitted', UnavailableError),
        (1, 'job rejected: no access to project "secret" for user "root"', RejectedError),
        (1, "add -P and try again; qmaster timeout", RejectedError),  # a JSV's words, as are the next
        (1, "only 2 GPU jobs are allowed per user", RejectedError),
    ],
)
def test_only_grid_engines_own_line_decides_a_refusal(code, words, kind, noise):
    said = {"rc": code, "stdout": noise, "stderr": f"{noise}Unable to run job: {words}\nExiting.\n"}
    assert kind_of(answering(("qsub", said)).submit, BATCH) is kind


@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        (f'cell directory "/{"long/" * 16}default" doesn\'t exist', ConfigError),
        (f'unable to contact qmaster using port 6444 on host "{"long." * 12}example"', UnavailableError),
    ],
)
def test_a_qsub_that_cannot_start_fails_no_job(cause, kind):
    said = f"\nUnable to initialize environment because of error: {cause:.100}\nExiting.\n"  # OCS
    assert kind_of(answering(("qsub", {"rc": 1, "stderr": said})).submit, BATCH) is kind


WRAPPER = {"rc": 1, "stderr": "Please name a project with -P, and try again\n"}


def test_a_wrappers_refusal_is_final():
    with pytest.raises(RejectedError, match="name a project"):
        answering(("qsub", WRAPPER)).submit(BATCH)


def test_behind_a_prefix_a_refusal_in_other_words_is_checked_against_the_queue():
    def behind_prefix(listing):
        shell = replaying(("qsub", WRAPPER), ("qstat", listing))
        shell.prefix = ("login",)
        return GridEngine(shell)

    assert kind_of(behind_prefix(QSTAT).submit, make_batch(Path("/spool"))) is RejectedError
    assert kind_of(behind_prefix(WRAPPER).submit, BATCH) is UnavailableError
    assert behind_prefix(QSTAT).submit(BATCH)[0] == "1.1"


def test_a_query_whose_option_is_not_taken_is_our_fault():
    usage = {"rc": 1, "stderr": 'SGE 8.1.9\nusage: qstat [options]\ninvalid option argument "-nosuch"\n'}
    with pytest.raises(UnreadableError, match="-nosuch"):
        answering(("qstat", usage)).monitor([TASK])


def test_an_outage_that_exits_with_0_is_not_our_fault():
    assert kind_of(answering(("qstat", "<comunication_error/>")).monitor, [TASK]) is UnavailableError


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<state>Eqw</state>", ""),
        (">2<", ">two<"),
        (f"<JB_name>{'b' * 12}-test</JB_name>", ""),
        ("NONE", "<&"),
    ],
)
def test_a_strangers_odd_row_costs_nothing(old, new):
    listing = ("qstat", QSTAT.replace(old, new))
    assert states(answering(listing), [TASK, KILLED]) == [State.RUNNING, None]
    assert answering(listing).find(BATCH)[0] == "1.1"


@pytest.mark.parametrize(("old", "new"), [("<state>qw</state>", ""), ("3,5,7-9:1", "3;5")])
def test_a_job_whose_state_or_tasks_cannot_be_read_stays_alive_and_can_be_cancelled(old, new):
    listing = ("qstat", QSTAT.replace(old, new))
    assert states(answering(listing), [WAITING_TASK, handle("1.4", "a" * 12)]) == [State.RUNNING, State.HELD]
    shell = replaying(listing, ("qdel", ""))
    GridEngine(shell).cancel([WAITING_TASK])
    assert shell.calls[-1].argv == ("qdel", "1.3-3")


@pytest.mark.parametrize("tag", ["JB_name", "job_list"])
def test_a_row_that_may_be_ours_is_never_taken_for_a_job_that_is_gone(tag):
    listing = ("qstat", QSTAT.replace(tag, "other"))
    assert kind_of(answering(listing).monitor, [TASK]) is UnreadableError
    assert kind_of(answering(listing).find, BATCH) is UnreadableError


def test_only_find_needs_a_rows_number():
    listing = ("qstat", QSTAT.replace("JB_job_number", "other"))
    assert states(answering(listing), [TASK, WAITING_TASK, KILLED]) == [State.RUNNING, State.PENDING, None]
    shell = replaying(listing, ("qdel", ""))
    GridEngine(shell).cancel([TASK, KILLED])
    assert shell.calls[-1].argv == ("qdel", "1.1-1")
    assert kind_of(answering(listing).find, BATCH) is UnreadableError


def test_a_row_without_a_name_keeps_its_job_alive_and_costs_the_others_nothing():
    listing, nameless = ("qstat", QSTAT.replace(f"{'b' * 12}-test", "")), handle("2", "b" * 12)
    assert states(answering(listing), [WAITING_TASK, nameless, KILLED]) == [
        State.PENDING,
        State.RUNNING,
        None,
    ]
    shell = replaying(listing, ("qdel", ""))
    assert kind_of(GridEngine(shell).cancel, [nameless, TASK]) is UnreadableError
    assert shell.calls[-1].argv == ("qdel", "1.1-1")


@pytest.mark.parametrize("noise", ["", NOISE])
@pytest.mark.parametrize(
    "line",
    [
        'job "1" task id range "1-1:1" comprises no tasks',
        'denied: job "1" does not exist',
        "The job 1 of user(s) root does not exist",  # OCS
        "job 1 is already in deletion",
    ],
)
def test_tasks_that_end_just_before_qdel_are_no_error(line, noise):
    gone = {"rc": 1, "stdout": f"{noise}root has deleted job-array task 1.3\n{line}\n"}
    shell = replaying(("qstat", QSTAT), ("qdel", gone))
    GridEngine(shell).cancel([TASK, WAITING_TASK])
    assert shell.calls[-1].argv == ("qdel", "1.1-1", "1.3-3")


def test_a_sites_words_do_not_excuse_a_failed_qdel():
    wrapper = {"rc": 1, "stderr": "qdel is off today: /scratch does not exist\n"}
    assert kind_of(answering(("qstat", QSTAT), ("qdel", wrapper)).cancel, [TASK]) is RejectedError


@pytest.mark.parametrize("field", ["exit_status", "maxvmem", "start_time", "slots", "cpu"])
def test_a_field_of_accounting_that_cannot_be_read_costs_only_itself(field):
    for label in ("other ", f"{field} ?"):
        sge = answering(("qacct", QACCT.replace(f"\n{field} ", f"\n{label}")))
        assert sge.exit_info([KILLED])[KILLED].state is State.TIMEOUT


def test_a_record_without_a_number_matters_only_if_it_is_ours():
    odd = QACCT.replace("jobnumber", "other")
    assert answering(("qacct", odd.replace("d" * 12, "e" * 12) + QACCT)).exit_info([KILLED])
    assert kind_of(answering(("qacct", odd)).exit_info, [KILLED]) is UnreadableError


@pytest.mark.parametrize("answer", [{"rc": None}, {"rc": 1, "stderr": "qacct is for staff only\n"}, "?"])
def test_find_gives_accounting_a_moment_and_does_without_it(answer):
    shell = replaying(("qstat", QSTAT), ("qacct", answer))
    assert GridEngine(shell).find(make_batch(Path("/spool"))) is None
    assert shell.calls[-1].timeout <= 5


@pytest.mark.parametrize(
    ("line", "after", "kind"),
    [
        ("could not create array dependence on non-array job", [TASK], UnknownParentError),
        ("could not create array dependence on non-array job", [], RejectedError),
        ('unknown resource "nosuch"', [TASK], RejectedError),
    ],
)
def test_a_refusal_of_the_parents_is_told_from_one_of_the_job(line, after, kind):
    """The first message is from the text of the 8.1.9 master's program."""
    refusal = {"rc": 1, "stderr": f"Unable to run job: {line}\nExiting.\n"}
    assert kind_of(answering(("qsub", refusal)).submit, make_batch(Path("/spool"), after=after)) is kind
