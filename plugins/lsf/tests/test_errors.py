"""No answer, an unreadable one and "you may not" are told apart, whatever else the site prints.

Messages that were not recorded are from `lsbatch/lib/lsb.err.c` and `lsf/lib/lib.err.c` in Volclava, in the
form that `prtErrMsg` in `lsbatch/cmd/cmd.sub.c` gives them.
"""

import pytest
from plugins.lsf.tests.helpers import LSF10, backend, batch, commands, handle, last, recorded, said
from plugins.lsf.tests.test_outages import HOOKS, JOB, RUNNING, STORIES, any_program, tell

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

BANNER = """\
{ Welcome } to <login1> & friends
All sessions are being monitored. Permission denied? Please wait a day, or try later.
When the LIM is down or not responding, the Pending job threshold reached is 0.
100 jobs ARE waiting on the new nodes
"""
NO_SUCH_NAME = said("bjobs", "", "Job <abcdefghijkl*> is not found\n", 255)


def error_of(hook, *rows, **options):
    with pytest.raises(AnybatchError) as caught:
        HOOKS[hook](backend(*map(any_program, rows), **options)[0])
    return caught.value


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("night: Queue has been closed", QueueClosedError),
        ("No job Id can be used now", QueueClosedError),
        ("Job array index too large", ArrayTooLargeError),
        ("User <alice>: Pending job threshold reached", QueueFullError),
        ("User <alice>: Pending job slots threshold reached", QueueFullError),
        ("User permission denied", ConfigError),
        ("Failed in an LSF library call: External authentication failed", ConfigError),
        ("Request from non-LSF host rejected", ConfigError),
        ("night: User cannot use the queue", RejectedError),
        ("Master batch daemon internal error", UnavailableError),
    ],
)
@pytest.mark.parametrize("banner", ["", BANNER], ids=["alone", "behind a banner"])
def test_bsubs_own_line_decides(line, kind, banner):
    error = error_of("submit", said("bsub", banner, f"{banner}{line}. Job not submitted.\n", 255))
    assert type(error) is kind
    assert line in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "Add -P and try later",
        "LSF is down. Please wait...",
        "Pending job threshold reached. Job not submitted.",
        "User permission denied",
        "Dependency condition syntax error",
    ],
)
def test_an_esubs_text_decides_nothing(text):
    lsf, _ = backend(said("bsub", "", f"{text}\nRequest aborted by esub. Job not submitted.\n", 255))
    with pytest.raises(RejectedError, match=text):
        lsf.submit(batch(after=(JOB,)))


@pytest.mark.parametrize(
    ("text", "after", "kind"),
    [
        ("DEPENDENCIES are not allowed here", (JOB,), UnknownParentError),
        ("DEPENDENCIES are not allowed here", (), RejectedError),
        ("Name a project", (JOB,), RejectedError),
    ],
)
@pytest.mark.parametrize(
    ("ending", "code"),
    [("Request aborted by esub. Job not submitted.\n", 255), ("", 1)],
    ids=["esub", "wrapper"],
)
def test_a_site_that_refuses_a_dependency_leaves_the_waiting_to_the_client(text, after, kind, ending, code):
    lsf, _ = backend(said("bsub", "", f"{text}\n{ending}", code))
    with pytest.raises(RejectedError, match=text) as caught:
        lsf.submit(batch(after=after))
    assert type(caught.value) is kind


@pytest.mark.parametrize(
    ("prefix", "kind"), [((), RejectedError), (("ssh", "x"), RejectedError), (("docker",), UnavailableError)]
)
def test_a_wrappers_refusal_is_final(prefix, kind):
    lsf, shell = backend(said("bsub", "", "Name a project and try later\n", 1))
    shell.prefix = prefix
    with pytest.raises(kind, match="Name a project"):
        lsf.submit(batch())


@pytest.mark.parametrize(
    "line",
    [
        "User permission denied",
        "Failed in an LSF library call: External authentication failed",
        "ls_getclustername(): Request from a non-LSF host rejected",
        "alice@login1: Permission denied (publickey,gssapi-with-mic).\r",
    ],
)
@pytest.mark.parametrize("hook", HOOKS)
def test_you_may_not_needs_a_person(hook, line):
    error = error_of(hook, said("", "", f"{line}\n", 255))
    assert type(error) is ConfigError
    assert line.strip() in str(error)


def test_a_banner_does_not_hide_a_denied_cancel():
    denied = said("bkill", BANNER, f"{BANNER}User permission denied\n", 255)
    assert type(error_of("cancel", RUNNING, denied)) is ConfigError


@pytest.mark.parametrize(("site", "hook", "rows"), STORIES)
def test_a_banner_that_sounds_like_lsf_changes_no_answer(site, hook, rows):
    noisy = [row | {key: BANNER + row[key] + BANNER for key in ("stdout", "stderr")} for row in rows]
    assert tell(site, hook, noisy) == tell(site, hook, rows)


def test_an_outage_is_not_our_fault_whatever_its_exit_code():
    assert type(error_of("monitor", said("bjobs", "", "LSF is down. Please wait...\n"))) is UnavailableError


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("bjobs: invalid option -- 'n'\nUsage: bjobs [-h] [-V]\n", 255),
        ("<DELIMITER='|'> in the format string is not a valid field name.\n", 99),
    ],
)
def test_an_option_that_bjobs_rejects_costs_only_the_reasons_or_is_our_fault(text, code):
    """Volclava said these of IBM's options."""
    rejected = said("bjobs", "", text, code)
    lsf, shell = backend(rejected, RUNNING, said("bkill"), site=LSF10)
    lsf.cancel([JOB])
    assert commands(shell)[1:] == ["bjobs -w 94", "bkill 94"]
    assert type(error_of("monitor", rejected, rejected, site=LSF10)) is UnreadableError


def test_a_row_of_ours_without_a_name_is_unreadable_and_not_gone():
    row = said("bjobs", '{\n"RECORDS":[{"JOBID":"94","STAT":"RUN"},\n{"JOBID":"7","JOB_NAME":"x"}]\n}\n')
    error = error_of("monitor", row, row, site=LSF10)
    assert type(error) is UnreadableError
    assert '"JOBID":"94"' in str(error)


@pytest.mark.parametrize(("old", "new"), [("Dec 25 ", "2026/12/25-"), ("RUN ", "Run2")])
def test_a_field_that_cannot_be_read_does_not_stop_a_cancel(old, new):
    row = recorded("array_bkill_element", "bjobs -w 17")[0]
    assert old in row["stdout"]
    lsf, shell = backend(row | {"stdout": row["stdout"].replace(old, new)}, said("bkill"))
    lsf.cancel([handle("17[3]", "ke")])
    assert commands(shell)[-1] == "bkill 17[3]"


def test_a_reason_that_spoils_the_json_costs_only_that_reason():
    spoilt = said("bjobs", '{\n"RECORDS":[{"JOBID":"94","PEND_REASON":"needs "a""}]\n}\n')
    assert backend(spoilt, RUNNING, site=LSF10)[0].monitor([JOB])[JOB].state is State.RUNNING


def test_a_slow_query_for_reasons_costs_only_the_reasons():
    job = handle("16[3]", "thr")
    lsf, _ = backend(recorded("array_throttle", "bjobs -w")[0], said("bjobs", rc=None))
    assert lsf.monitor([job])[job].state is State.PENDING


@pytest.mark.parametrize(
    "bhist",
    [said("bhist", rc=None), said("bhist", "nonsense\n"), said("bhist", "", "User permission denied\n", 255)],
    ids=["slow", "unreadable", "denied"],
)
def test_the_history_never_holds_up_a_submit(bhist):
    lsf, shell = backend(NO_SUCH_NAME, bhist)
    assert lsf.find(batch()) is None
    assert shell.calls[-1].timeout <= 5


def test_a_slow_history_costs_only_the_jobs_that_need_it():
    listed = last("exit_3", "bjobs -l 4") | {"stderr": last("clean_period", "bjobs -w")["stderr"]}
    lsf, _ = backend(listed, said("bhist", rc=None), site=LSF10)
    assert list(lsf.exit_info([handle("4", "three"), handle("96", "forgotten")])) == [handle("4", "three")]
