"""The kinds of failure that the testbed cannot stage.

The lines are put together as src/sbatch/sbatch.c, src/scancel/scancel.c, src/scontrol, src/squeue and
src/sacct do it, from the texts in src/common/slurm_errno.c.
"""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.slurm.tests.helpers import make_batch, make_handles
from plugins.slurm.tests.test_recorded import ENDED, HEADERS, RUNNING, WAITING, calls, replaying

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    UnavailableError,
    UnknownParentError,
    UnreadableError,
    _config,
)
from anybatch._plugins.backend import load_backend

FAILED = "sbatch: error: Batch job submission failed: "
POLICY = FAILED + "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
REFUSALS = [
    (FAILED + "Required partition not available (inactive or drain)", QueueClosedError),
    (FAILED + "System submissions disabled", QueueClosedError),
    (FAILED + "I/O error writing script/environment to file", QueueClosedError),
    (FAILED + "MaxJobCount limit reached", QueueFullError),
    ("sbatch: error: Slurm job queue full, sleeping and retrying", QueueFullError),
    (f"sbatch: error: MaxSubmitJobsPerAccount\n{POLICY}", QueueFullError),
    (f"sbatch: error: QOSMinGRES\n{POLICY}", RejectedError),
    (FAILED + "Invalid job array specification", ArrayTooLargeError),
    (FAILED + "Invalid account or account/partition combination specified", RejectedError),
    (FAILED + "Unspecified error", RejectedError),
    (FAILED + "Access/permission denied", ConfigError),
    (FAILED + "Protocol authentication error", ConfigError),
    (FAILED + "Incompatible versions of client and server code", ConfigError),
    (FAILED + "TLS missing but required for connection", ConfigError),
    ("sbatch: fatal: Unable to process configuration file", ConfigError),
    ("sbatch: fatal: Could not establish a configuration source", UnavailableError),
    (FAILED + "Rate limit exceeded, please retry later", UnavailableError),
    (FAILED + "Process is shutting down and closing all communications", UnavailableError),
    (FAILED + "Connection timed out reading", UnavailableError),
    (FAILED + "Connection reset by peer", UnavailableError),
    (
        f"sbatch: error: Munge decode failed: Expired credential\n{FAILED}Protocol authentication error",
        UnavailableError,
    ),
]
SITES_WORDS = ["try again", "timed out", "munge", "MaxSubmitJobs", "Access/permission denied", "queue full"]


def kind(hook, *arguments):
    try:
        hook(*arguments)
    except AnybatchError as error:
        return type(error)
    return None


def answering(program, stderr, code=1, stdout="", *, after=()):
    return replaying([*calls(*after), {"argv": [program], "rc": code, "stdout": stdout, "stderr": stderr}])


@pytest.mark.parametrize(("lines", "expected"), REFUSALS)
def test_what_sbatch_says_decides_and_what_the_site_adds_does_not(lines, expected):
    for words in SITES_WORDS:
        slurm = answering("sbatch", f"sbatch: error: {words}\n{lines}\n{words}\n")
        assert kind(slurm.submit, make_batch("/spool", size=2)) is expected


@given(st.lists(st.sampled_from(SITES_WORDS), min_size=1))
def test_a_wrappers_own_refusal_is_final(words):
    assert kind(answering("sbatch", " ".join(words)).submit, make_batch("/spool")) is RejectedError


@pytest.mark.parametrize(
    ("code", "stdout", "stderr", "expected"),
    [
        (1, "21\n", "sbatch: the site says hello\n", UnavailableError),
        (255, "", "sbatch: the site says hello\nConnection closed\n", UnavailableError),
        (137, "", "Killed\n", UnavailableError),
        (1, "", "sbatch: busy, sleeping and retrying\n", UnavailableError),
        (1, "21\n", "sbatch: error: Slurm job queue full, sleeping and retrying\n", UnavailableError),
        (1, FAILED + "Socket timed out on send/recv operation\n", "", UnavailableError),
        (0, "Submitted batch job 21\n", "", UnreadableError),
        (255, "", "me@login: Permission denied (publickey,gssapi-with-mic).\r\n", ConfigError),
    ],
)
def test_a_job_that_may_have_been_taken_is_never_called_refused(code, stdout, stderr, expected):
    assert kind(answering("sbatch", stderr, code, stdout).submit, make_batch("/spool")) is expected


@pytest.mark.parametrize(
    ("stderr", "code", "expected"),
    [
        ("slurm_load_jobs error: Socket timed out on send/recv operation", 1, UnavailableError),
        ("slurm_load_jobs error: Socket timed out on send/recv operation", 0, UnavailableError),
        ("slurm_load_jobs error: Authentication credential expired", 1, ConfigError),
        ("slurm_load_jobs error: Access/permission denied", 1, ConfigError),
        ("squeue: unrecognized option '--me'", 1, UnreadableError),
        ("Our notice: Invalid job id specified means that it is over", 1, UnavailableError),
        ("", 0, UnreadableError),
    ],
)
def test_three_answers_of_squeue_in_every_hook(stderr, code, expected):
    arguments = {
        "monitor": [[RUNNING]],
        "exit_info": [[RUNNING]],
        "cancel": [[RUNNING]],
        "control": [[RUNNING], "hold", None],
        "find": [make_batch("/spool")],
    }
    for hook, given_to_it in arguments.items():
        assert kind(getattr(answering("squeue", stderr, code), hook), *given_to_it) is expected


def test_a_notice_beside_an_empty_queue_is_no_outage():
    assert answering("squeue", "munge timed out: try again", 0, HEADERS["squeue"]).monitor([RUNNING]) == {}


def test_a_field_that_squeue_does_not_know_costs_that_field():
    lines = [line.split("|") for line in calls("live")[0]["stdout"].splitlines()]
    stdout = "".join("|".join([*fields[:9], "", fields[10]]) + "\n" for fields in lines)
    slurm = answering("squeue", "squeue: error: Invalid job format specification: PendingTime", 0, stdout)
    assert list(slurm.monitor([RUNNING])) == [RUNNING]


@pytest.mark.parametrize(
    ("stderr", "code", "expected"),
    [
        ("sacct: error: slurmdbd: Unable to connect to database", 0, UnavailableError),
        ("sacct: error: Problem talking to the database: Access/permission denied", 1, ConfigError),
        ('sacct: error: Invalid field requested: "MaxRSS"', 1, UnreadableError),
    ],
)
def test_three_answers_of_sacct_stop_no_submission(stderr, code, expected):
    def slurm():
        return answering("sacct", stderr, code, HEADERS["sacct"], after=["forgotten one"])

    assert kind(slurm().exit_info, ENDED[:1]) is expected
    assert slurm().find(make_batch("/spool")) is None


@pytest.mark.parametrize(
    ("text", "cancelling", "holding"),
    [
        ("Job/step already completing or completed", None, None),
        ("Job can not be altered now, try again later", UnavailableError, UnavailableError),
        ("Protocol authentication error", ConfigError, ConfigError),
        ("Access/permission denied", ConfigError, RejectedError),
        ("Requested operation not supported on this system", RejectedError, RejectedError),
    ],
)
def test_answers_of_scancel_and_scontrol(text, cancelling, holding):
    notice = "Welcome: if this timed out, try again\n"
    line = f"scancel: error: Kill job error on job id 15: {text}\n"
    assert kind(answering("scancel", notice + line, after=["live"]).cancel, [RUNNING]) is cancelling
    for lines in (f"{text} for job 14\nslurm_suspend error:{text}\n", f"14_0: No error\n14_2-4: {text}\n"):
        slurm = answering("scontrol", notice + lines, after=["live"])
        assert kind(slurm.control, WAITING, "hold", None) is holding


@pytest.mark.parametrize(
    ("stderr", "code", "expected"),
    [
        ("slurm_load_partitions: Unable to contact slurm controller (connect failure)", 1, UnavailableError),
        ("slurm_load_partitions: Protocol authentication error", 1, ConfigError),
        ("", 0, UnreadableError),
    ],
)
def test_three_answers_of_sinfo_and_of_show_config(stderr, code, expected):
    assert kind(answering("sinfo", stderr, code).submit, make_batch("/spool", hosts=("a", "b"))) is expected
    config = answering("scontrol", stderr.replace("partitions", "ctl_conf error"), code)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", "/dev/null")
        assert kind(config.capabilities) is expected


PARENTS = tuple(make_handles(["7"]))


@pytest.mark.parametrize(
    ("stderr", "after", "expected"),
    [
        (FAILED + "Job dependency problem", PARENTS, UnknownParentError),
        (FAILED + "Circular job dependency", PARENTS, UnknownParentError),
        ("Dependencies are switched off on this cluster", PARENTS, UnknownParentError),
        (FAILED + "Job dependency problem", (), RejectedError),
        (FAILED + "Unspecified error", PARENTS, RejectedError),
        (f"sbatch: error: it depends\n{FAILED}MaxJobCount limit reached", PARENTS, QueueFullError),
    ],
)
def test_a_refusal_of_the_parents_is_told_from_one_of_the_job(stderr, after, expected):
    assert kind(answering("sbatch", f"{stderr}\n").submit, make_batch("/spool", after=after)) is expected


@pytest.mark.parametrize(
    ("flag", "expected"), [("--dependency", UnknownParentError), ("--mem", RejectedError)]
)
def test_a_site_that_forbids_dependencies_refuses_only_the_parents(flag, expected):
    rules = {"sbatch": {"forbidden_flags": [flag], "path": "/nonexistent/sbatch"}}
    slurm = load_backend("slurm", _config.load(overrides={"scheduler": {"commands": rules}}))
    assert kind(slurm.submit, make_batch("/spool", memory=2**30, after=PARENTS)) is expected
