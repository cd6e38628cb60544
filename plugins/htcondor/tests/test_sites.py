"""A private pool that is configured as sites are: it denies, limits, makes jobs late, and has policies."""

import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from plugins.htcondor.tests.helpers import condor, configured, ends, handles, make_batch, until
from testbeds import Testbed

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueFullError,
    RejectedError,
    Resources,
    Shell,
    State,
    UnavailableError,
)
from anybatch_htcondor import HTCondor

pytestmark = pytest.mark.scheduler("htcondor")

backend = HTCondor(Shell())

USER = "condorjob@localhost"
NEVER = Resources(hosts=("nowhere",))
GATE = "until [ -e go ]; do sleep 0.2; done"
NO_WRITE = ("DENY_WRITE = condorjob@*", "ALLOW_DAEMON = condor@*", "ALLOW_ADMINISTRATOR = condor@*")


@pytest.fixture(scope="module", autouse=True)
def pool():
    with Testbed("htcondor"):
        yield


@pytest.fixture
def send(tmp_path):
    sent = []

    def send(body="true", **fields):
        batch = make_batch(tmp_path / str(len(sent)), body, **fields)
        sent.append(handles(batch, backend.submit(batch)))
        return sent[-1]

    yield send
    backend.cancel([job for group in sent for job in group])


def states(group):
    found = backend.monitor(group)
    return [found[job].state if job in found else None for job in group]


def queue_answers():
    return not subprocess.run(["condor_q"], capture_output=True).returncode


def refusal(folder, **fields):
    """The error of a submit, which must have left no job."""
    batch = make_batch(folder / "refused", **fields)
    with pytest.raises(AnybatchError) as caught:
        backend.submit(batch)
    assert not condor("condor_q", "-constraint", f'AnybatchToken == "{batch.token}"', "-af", "ProcId")
    return caught.value


def test_a_user_who_may_not_write_is_told_so_by_every_command(send, tmp_path):
    group = send(resources=NEVER, size=3, max_running=1)
    with configured(*NO_WRITE):
        error = refusal(tmp_path)
        assert isinstance(error, ConfigError)
        assert "DENIED" in str(error)
        for job in group[:2]:  # one that exists, and one that does not yet
            with pytest.raises(ConfigError, match="DENIED"):
                backend.cancel([job])
            with pytest.raises(ConfigError, match="DENIED"):
                backend.control([job], "hold", None)
        with pytest.raises(ConfigError, match="DENIED"):
            backend.control(group[:1], "priority", 1)
    assert states(group) == [State.PENDING] * 3


def test_a_denial_stops_the_command_and_spares_the_job(tmp_path):
    def anybatch(*words):
        argv = [sys.executable, "-m", "anybatch", *words]
        return subprocess.run(argv, capture_output=True, text=True, cwd=tmp_path, env=env, timeout=100)

    (tmp_path / "config").write_text(
        'backend = "htcondor"\n[scheduler]\npoll_interval = "1s"\nkeeper = false\n'
    )
    env = os.environ | {"ANYBATCH_CONFIG": str(tmp_path / "config")}
    assert anybatch("submit", "--name", "first", "--", "sh", "-c", GATE).returncode == 0
    for lines, words in [(NO_WRITE, ["submit", "--", "true"]), (["SCHEDD.DENY_READ = *"], ["wait", "first"])]:
        with configured(*lines):
            stopped = anybatch(*words)
        assert stopped.returncode == 2
        assert "DENIED" in stopped.stderr
    (tmp_path / "go").touch()
    assert anybatch("wait", "first").returncode == 0


def test_a_user_who_may_not_read_is_told_so_and_can_still_cancel(send, tmp_path):
    group = send(resources=NEVER)
    with configured("SCHEDD.DENY_READ = *"):
        for hook, argument in [("monitor", group), ("exit_info", group), ("find", make_batch(tmp_path))]:
            with pytest.raises(ConfigError, match="DENIED"):
                getattr(backend, hook)(argument)
        backend.cancel(group)
    assert ends(backend, group)[0].state is State.CANCELLED


def test_a_token_that_expires_stops_every_hook_and_spares_the_job(send, tmp_path, monkeypatch):
    key, tokens = tmp_path / "key", tmp_path / "tokens"
    tokens.mkdir()
    for file in (key, tokens / "mine"):
        file.touch(0o600)
    key.write_text("x" * 40)
    group, batch = send(resources=NEVER), make_batch(tmp_path / "other")
    methods = "SCHEDD.SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS"
    with configured(methods, f"SEC_TOKEN_POOL_SIGNING_KEY_FILE = {key}"), monkeypatch.context() as patch:
        lasting, brief = (
            condor("condor_token_create", "-identity", USER, "-lifetime", seconds) for seconds in ("900", "1")
        )
        patch.setenv("_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS", "IDTOKENS")
        patch.setenv("_CONDOR_SEC_TOKEN_DIRECTORY", str(tokens))
        patch.setenv("_CONDOR_SEC_TOKEN_POOL_SIGNING_KEY_FILE", str(tmp_path / "none"))
        (tokens / "mine").write_text(lasting)
        until(queue_answers)  # a token that is just made can be refused at first
        assert states(group) == [State.PENDING]
        for token in (brief, ""):
            (tokens / "mine").write_text(token)
            until(lambda: not queue_answers())
            for hook, argument in {"submit": batch, "find": batch, "monitor": group, "cancel": group}.items():
                with pytest.raises(ConfigError, match="Renew your token"):
                    getattr(backend, hook)(argument)
    assert states(group) == [State.PENDING]


def test_a_disabled_user_is_told_why_and_the_next_submit_does_not_suffer(send, tmp_path):
    condor("condor_qusers", "-disable", USER, "-reason", "over MAX_JOBS_PER_OWNER")
    try:
        error = refusal(tmp_path)
    finally:
        condor("condor_qusers", "-enable", USER)
    assert isinstance(error, ConfigError)
    assert "is disabled : over MAX_JOBS_PER_OWNER" in str(error)
    assert states(send(resources=NEVER)) == [State.PENDING]


def test_a_missing_credential_stops_the_submit(tmp_path, monkeypatch):
    assert isinstance(refusal(tmp_path, native=f"x509userproxy = {tmp_path}/none"), ConfigError)
    monkeypatch.setenv("_CONDOR_SEC_CREDENTIAL_PRODUCER", "/bin/false")  # as without a Kerberos ticket
    assert isinstance(refusal(tmp_path), ConfigError)


@pytest.mark.parametrize(
    ("limit", "kind"),
    [
        ("MAX_JOBS_PER_OWNER", QueueFullError),
        ("MAX_JOBS_SUBMITTED", QueueFullError),
        ("MAX_JOBS_PER_SUBMISSION", ArrayTooLargeError),
        ("SUBMIT_MAX_PROCS_IN_CLUSTER", ArrayTooLargeError),
    ],
)
def test_a_limit_is_no_refusal_for_good(send, tmp_path, limit, kind):
    send(resources=NEVER)
    with configured(f"{limit} = 1"):
        assert [type(refusal(tmp_path, size=3)) for _ in range(2)] == [kind] * 2
    send(resources=NEVER)


def test_a_sites_words_do_not_decide_the_kind_of_refusal(tmp_path):
    rule = (
        "SUBMIT_REQUIREMENT_NAMES = A",
        "SUBMIT_REQUIREMENT_A = false",
        "SUBMIT_REQUIREMENT_A_REASON = Why",
    )
    with configured(*rule):
        for words in (
            "stay below MAX_JOBS_PER_OWNER",
            "Number of submitted jobs would exceed MAX_JOBS_PER_SUBMISSION",
            "SECMAN:2010:permission denied",
            "CEDAR is down, try again",
            "Can't find address",
            "Late materialization is not allowed",
            "User bob is disabled",
        ):
            error = refusal(tmp_path, native=f'+Why = "{words}"')
            assert type(error) is RejectedError
            assert str(error).endswith(words)


def test_a_wrapper_that_refuses_in_its_own_words_is_no_outage(tmp_path, monkeypatch):
    wrapper = tmp_path / "condor_submit"
    wrapper.write_text("#!/bin/sh\necho 'Name a project and try again' >&2\nexit 1\n")
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    error = refusal(tmp_path)
    assert (type(error), str(error)) == (RejectedError, "Name a project and try again")


def test_a_cancel_that_does_not_get_through_is_no_success(send):
    group = send(resources=NEVER)
    file = Path(condor("condor_config_val", "SCHEDD_ADDRESS_FILE").strip())
    address = file.read_text()
    condor("condor_off", "-fast", "-daemon", "schedd")
    try:
        until(lambda: not file.exists())
        file.write_text(address)  # as a schedd that crashed leaves it
        for hook, arguments in [("cancel", ()), ("control", ("hold", None)), ("control", ("priority", 1))]:
            with pytest.raises(UnavailableError):
                getattr(backend, hook)(group, *arguments)
        with pytest.raises(UnavailableError):
            send()
    finally:
        # The master ignores this while it still waits for the old schedd.
        until(lambda: condor("condor_on", "-daemon", "schedd") and queue_answers())
    assert states(group) == [State.PENDING]


def test_jobs_that_the_site_makes_late_are_followed_cancelled_and_held(send):
    with configured("SUBMIT_FACTORY_JOBS_BY_DEFAULT = true", "MAX_JOBS_PER_SUBMISSION = 1"):
        group = send(f"{GATE}; echo $n >> ran", size=4)
        assert states(group)[1:] == [State.PENDING] * 3
        assert backend.monitor(group)[group[3]].reason == "waiting for the schedd to make it"
        backend.cancel([group[1]])
        backend.control([group[2]], "hold", None)
        assert states(group)[1:] == [State.CANCELLED, State.HELD, State.PENDING]
        backend.control(group, "release", None)
        (group[0].folder / "go").touch()
        assert [end.state for end in ends(backend, group)] == ["succeeded", "cancelled", *["succeeded"] * 2]
    assert sorted((group[0].folder / "ran").read_text().split()) == ["0", "2", "3"]


def test_a_factory_that_has_made_no_job_yet_is_followed_and_cancelled(send):
    send(resources=NEVER)
    with configured("MAX_JOBS_PER_OWNER = 1"):
        group = send(size=3, max_running=2)
        assert states(group) == [State.PENDING] * 3
        backend.cancel(group[:1])
        assert states(group) == [State.CANCELLED, State.PENDING, State.PENDING]
        backend.cancel(group)
        assert [end.state for end in ends(backend, group)] == [State.CANCELLED] * 3


def test_policies_that_remove_release_or_keep_a_job_leave_its_end_true(send):
    with configured(
        "SYSTEM_PERIODIC_REMOVE = Doomed =?= true && JobStatus == 2",
        'SYSTEM_PERIODIC_REMOVE_REASON = "over the wall time of this pool"',
    ):
        doomed = send("sleep 300", native="+Doomed = true")
        kept = send("touch started; sleep 300", native="leave_in_queue = true")
        brief = Resources(time=timedelta(seconds=1))
        released = send("sleep 300", resources=brief, native="periodic_release = true")
        dropped = send(resources=NEVER, native="periodic_remove = true")
        assert [ends(backend, group)[0].state for group in (doomed, released, dropped)] == [
            State.TIMEOUT,
            State.TIMEOUT,
            State.FAILED,
        ]
    until(lambda: condor("condor_q", kept[0].id, "-af", "NumJobStarts").strip() == "1")
    backend.cancel(kept)
    until(lambda: states(kept) == [State.CANCELLED])
    assert backend.exit_info(kept)[kept[0]].state is State.CANCELLED
