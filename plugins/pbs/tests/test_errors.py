"""No answer, an unreadable one and "you may not" are told apart, whatever else the site prints.

Messages that were not recorded are from OpenPBS (`pbs_messages.c`, `cnt2server.c`, `pbsD_connect.c`,
`munge_supp.c`) and Torque (`pbs_error_db.h`, `req_quejob.c`, `qsub_functions.c`).
"""

import pytest
from plugins.pbs.tests.helpers import VERSIONS, batch, handle, replaying, row, sent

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
from anybatch.testing import ReplayShell
from anybatch_pbs import PBS

BANNER = """\
{ Welcome } to R&D, write to <help@example.org>
Scratch is temporarily slow. If your connection timed out, try again.
Unauthorized Request or use is logged, and jobs that would exceed a quota are deleted.
}
"""
JOB = handle("16.pbs01")
HOOKS = {
    "monitor": lambda pbs: pbs.monitor([JOB]),
    "exit_info": lambda pbs: pbs.exit_info([JOB]),
    "cancel": lambda pbs: pbs.cancel([JOB]),
    "control": lambda pbs: pbs.control([JOB], "hold", None),
    "submit": lambda pbs: pbs.submit(batch(size=2)),
    "find": lambda pbs: pbs.find(batch()),
    "capabilities": lambda pbs: pbs.capabilities(),
}
NO_LOGIN = "No Permission.\nqsub: cannot connect to server pbs01 (errno=15007)\n"


def said(stderr, rc, stdout=""):
    return {"argv": ["qsub", "qstat", "qselect", "qdel"], "rc": rc, "stdout": stdout, "stderr": stderr}


def error_of(hook, *rows, dialect="openpbs"):
    with pytest.raises(AnybatchError) as caught:
        HOOKS[hook](replaying(*rows, dialect=dialect)[0])
    return caught.value


def behind_a_banner(*rows, dialect):
    rows = [row(one) if isinstance(one, str) else one for one in (VERSIONS[dialect], *rows)]
    noisy = [one | {key: BANNER + one[key] + BANNER for key in ("stdout", "stderr")} for one in rows]
    shell = ReplayShell(noisy, match="program")
    return PBS(shell), shell


@pytest.mark.parametrize(
    ("dialect", "line", "code", "kind"),
    [
        ("openpbs", "Queue is not enabled", 173, QueueClosedError),
        ("openpbs", "Array job exceeds server or queue size limit", 3, ArrayTooLargeError),
        ("openpbs", "would exceed complex's per-user limit", 38, QueueFullError),
        ("openpbs", "Unauthorized Request ", 159, ConfigError),
        ("openpbs", "Bad UID for job execution", 175, ConfigError),
        ("openpbs", "Access to queue is denied", 174, RejectedError),
        ("openpbs", "Invalid credential", 171, UnavailableError),
        ("openpbs", "Request not allowed: Server shutting down", 212, UnavailableError),
        ("torque", "submit error (Queue is not enabled MSG=queue is disabled)", 175, QueueClosedError),
        (
            "torque",
            "submit error (Bad Job Array Request MSG=Requested array size too large, limit is 9)",
            235,
            ArrayTooLargeError,
        ),
        ("torque", "submit error (Queue does not allow job arrays)", 241, ArrayTooLargeError),
        ("torque", "submit error (Bad UID for job execution MSG=ruserok failed)", 177, ConfigError),
    ],
)
def test_qsubs_own_line_decides(dialect, line, code, kind):
    answer = said(f"qsub: {line}\n", code)
    assert type(error_of("submit", answer, dialect=dialect)) is kind
    with pytest.raises(AnybatchError) as caught:
        behind_a_banner(answer, dialect=dialect)[0].submit(batch(size=2))
    assert type(caught.value) is kind


@pytest.mark.parametrize(
    "text",
    ["add -P and try again", "would exceed your allocation", "System error: ask us", "Unauthorized Request"],
)
def test_a_sites_text_decides_nothing(text):
    filtered = "qsub: Your job has been administratively rejected by the queueing system.\n"
    for dialect, answer in [
        ("openpbs", said(f"qsub: {text}\n", 32)),  # a hook
        ("torque", said(f"qsub: {text}\n{filtered}", 1)),
        ("openpbs", said(f"{text}\n", 1)),  # a wrapper
    ]:
        error = error_of("submit", answer, dialect=dialect)
        assert type(error) is RejectedError
        assert text in str(error)


@pytest.mark.parametrize(
    ("text", "has_parents", "kind"),
    [
        ("DEPENDENCIES are not allowed here", True, UnknownParentError),
        ("DEPENDENCIES are not allowed here", False, RejectedError),
        ("Name a project", True, RejectedError),
    ],
)
@pytest.mark.parametrize(("start", "code"), [("qsub: ", 32), ("", 1)], ids=["hook", "wrapper"])
def test_a_site_that_refuses_a_dependency_leaves_the_waiting_to_the_client(
    text, has_parents, kind, start, code
):
    listings = ["openpbs/hold_release:5"] if has_parents else []
    pbs, _ = replaying(*listings, said(f"{start}{text}\n", code), dialect="openpbs")
    with pytest.raises(RejectedError, match=text) as caught:
        pbs.submit(batch(after=(JOB,) if has_parents else ()))
    assert type(caught.value) is kind


def test_a_prefix_that_fails_is_no_refusal():
    pbs, shell = replaying(said("the container is not running\n", 1), dialect="openpbs")
    shell.prefix = ("docker", "exec")
    with pytest.raises(UnavailableError):
        pbs.submit(batch())


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (f"auth: error returned: 15007\n{NO_LOGIN}", 159),
        ("auth: MUNGE user-authentication on encode failed with `Socket communication error`\n", 162),
        ("auth: error returned: 15010\nauth: auth_process_handshake_data failure\n", 162),  # Kerberos
        ("qsub: Access from host not allowed, or unknown host\n", 160),
        ("alice@login1: Permission denied (publickey,gssapi-with-mic).\r\n", 255),
    ],
)
@pytest.mark.parametrize("hook", HOOKS)
def test_you_may_not_needs_a_person(hook, text, code):
    error = error_of(hook, said(text, code))
    assert type(error) is ConfigError
    assert text.splitlines()[-1].rstrip(".") in str(error)


@pytest.mark.parametrize("hook", HOOKS)
def test_a_login_that_did_not_reach_the_server_is_an_outage(hook):
    answer = said(f"pbs_iff: cannot connect to host\npbs_iff: all reserved ports in use\n{NO_LOGIN}", 159)
    assert type(error_of(hook, answer)) is UnavailableError


def test_a_denied_cancel_needs_a_person_and_a_denied_control_is_refused():
    listing, denied = "openpbs/hold_release:1", "Unauthorized Request  16.pbs01\n"
    assert type(error_of("cancel", listing, said(f"qdel: {denied}", 159))) is ConfigError
    answer = said(f"qhold: {denied}", 159) | {"argv": ["qhold"]}
    assert type(error_of("control", listing, answer)) is RejectedError


def test_an_option_of_ours_that_qstat_rejects_is_our_fault():
    assert type(error_of("monitor", *["torque/version:3"] * 2, dialect="torque")) is UnreadableError


@pytest.mark.parametrize("code", [0, 153])
def test_a_job_without_its_name_is_unreadable_and_its_environment_is_not_quoted(code):
    rows = [
        row(name, rc=code, stdout=row(name)["stdout"].replace("Job_Name", "Title"))
        for name in ("openpbs/exit_3:1", "openpbs/exit_3:2")
    ]
    with pytest.raises(UnreadableError, match=r"job 3\.pbs01: a job lacks its id or name$"):
        replaying(*rows, dialect="openpbs")[0].monitor([handle("3.pbs01")])


def test_a_job_without_its_state_is_alive_and_can_be_cancelled():
    listing = row("openpbs/hold_release:5")
    listing["stdout"] = listing["stdout"].replace("job_state", "phase")
    pbs, shell = replaying(listing, listing, said("", 0), dialect="openpbs")
    assert pbs.monitor([JOB])[JOB].state is State.RUNNING
    pbs.cancel([JOB])
    assert sent(shell)[-1] == ["qdel", JOB.id]


@pytest.mark.parametrize(
    ("names", "jobs"),
    [
        (["openpbs/unknown_id:4"], ["56.pbs01", "999999.pbs01", "57.pbs01"]),
        (["openpbs/bulk_invalid_json:3", "openpbs/bulk_invalid_json:4"], ["209.pbs01", "211.pbs01"]),
        (["torque/unknown_id:3"], ["41.torque01", "999999.torque01", "42.torque01"]),
    ],
    ids=["json", "text", "xml"],
)
def test_every_form_of_listing_is_read_behind_a_banner(names, jobs):
    handles = list(map(handle, jobs))
    pbs, shell = behind_a_banner(*names, dialect=names[0].partition("/")[0])
    assert pbs.monitor(handles) == replaying(*names)[0].monitor(handles) != {}
    shell.assert_done()


def test_find_and_cancel_behind_a_banner():
    assert behind_a_banner("openpbs/token:8", dialect="openpbs")[0].find(batch()) == ["91.pbs01"]
    assert behind_a_banner("openpbs/token:9", dialect="openpbs")[0].find(batch()) is None
    assert behind_a_banner("torque/token:6", dialect="torque")[0].find(batch()) is None
    pbs, shell = behind_a_banner("openpbs/hold_release:5", "openpbs/unknown_id:15", dialect="openpbs")
    pbs.cancel([JOB])
    shell.assert_done()
