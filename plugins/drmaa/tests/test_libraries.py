"""Each library's errors and oddities, through a stand-in for the `drmaa` package.

Grid Engine's and slurm-drmaa's messages were seen with Son of Grid Engine 8.1.9, and with slurm-drmaa 1.1.6
on Slurm 22.05 and 24.11, unless a comment names another source.
"""

import contextlib
import os
import subprocess
from datetime import timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.sge.tests.helpers import handle, make_batch, states

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    Shell,
    State,
    UnavailableError,
    UnreadableError,
)
from anybatch_drmaa import Drmaa, _backend, _session, _slurm
from anybatch_drmaa._accounting import exit_info
from anybatch_drmaa._errors import Code, translated

JOB = handle("7")
SBATCH = "slurm_submit_batch_job error"
POLICY = (
    f"17: {SBATCH}: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)
UNSPECIFIED = f"1: {SBATCH} (-1): Unspecified error"
STRERROR = {
    -1: "Unspecified error",
    1007: "Protocol authentication error",
    1800: "Unable to contact slurm controller (connect failure)",
    2045: "Invalid account or account/partition combination specified",
    2050: POLICY.rpartition(": ")[2],
    2070: "Required partition not available (inactive or drain)",
    2081: "Invalid job array specification",
}


def fails(error, printed="", errno=0):
    def call(*_):
        os.write(2, printed.encode())
        _slurm.thread_errno().value = errno
        raise Exception(f"code {error}")

    return call


def gives(*answers):
    left = list(answers)
    return lambda *_: left.pop(0)


def ended(status=0, *, aborted=False, signal=""):
    return SimpleNamespace(
        hasExited=not aborted,
        hasSignal=bool(signal),
        terminatedSignal=signal,
        wasAborted=aborted,
        exitStatus=status,
        resourceUsage={},
    )


@pytest.fixture
def library(monkeypatch, tmp_path):
    """Makes a backend whose library has these functions."""

    def library(system="SLURM 22.05.8", resources=None, index_variable=None, **functions):
        idle = dict.fromkeys(("initialize", "exit", "deleteJobTemplate"), lambda *_: None)
        api = SimpleNamespace(drmsInfo=system, createJobTemplate=SimpleNamespace, **idle | functions)
        monkeypatch.setattr(_session, "load", lambda _: api)
        monkeypatch.setattr(_slurm, "_strerror", STRERROR.get)
        monkeypatch.setattr(_backend, "SESSION", _session.Session())
        return Drmaa(Shell(), state_dir=tmp_path, resources=resources, index_variable=index_variable)

    return library


def kind_of(call, *args):
    with pytest.raises(AnybatchError) as caught:
        call(*args)
    return caught.type


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (POLICY, QueueFullError),
        (f"17: {SBATCH}: Required partition not available (inactive or drain)", QueueClosedError),
        (f"17: {SBATCH}: Invalid job array specification", ArrayTooLargeError),
        (f"17: {SBATCH}: Access/permission denied", ConfigError),
        (f"17: {SBATCH}: Invalid partition name specified", RejectedError),
        (UNSPECIFIED, UnavailableError),
        # From slurm_drmaa/session.c and Slurm's slurm_errno.c.
        (f"2: {SBATCH}: Resource temporarily unavailable", QueueFullError),
        (f"17: {SBATCH}: Slurm backup controller in standby mode", UnavailableError),
        (f"1: {SBATCH} (1007): Protocol authentication error", ConfigError),
        ("1: slurm_load_job: Protocol authentication error", UnavailableError),  # the job was taken
        # Grid Engine, and then the words of a site's JSV.
        ("17: job rejected: you tried to submit a job with more than 75000 tasks", ArrayTooLargeError),
        ('17: denied: host "localhost" is not a submit host', ConfigError),
        (
            "17: warning: root's job is not allowed to run in any queue\nerror: no suitable queues",
            ConfigError,
        ),
        ('17: job rejected: no access to project "secret" for user "root"', RejectedError),
        ("17: only 2 GPU jobs are allowed per user, so try again without one", RejectedError),
        # From the msg_*.h files of Open Cluster Scheduler 9.1.4.
        ("17: uid mismatch between munge (1000) and auth_info (0)", ConfigError),
        ("17: failed to extract authentication information", ConfigError),
        ('1: could not get environment variable SGE_QMASTER_PORT or service "sge_qmaster"', ConfigError),
        ('17: request limit "*:*:*:*:*=50" exceeded', UnavailableError),
        # From lsf_drmaa/session.c, and pbsdrmaa_map_pbs_errno in pbs_drmaa/util.c.
        ("17: Submission failed: 'Queue has been closed': ", QueueClosedError),
        ("17: Submission failed: 'Failed in an LSF library call: LIM is down': ", UnavailableError),
        ("17: Submission failed: 'User permission denied': ", ConfigError),
        ("1: PBS error: Queue is not enabled ", QueueClosedError),
    ],
)
def test_a_librarys_own_words_tell_refusals_apart(library, tmp_path, error, kind):
    assert kind_of(library(runBulkJobs=fails(error)).submit, make_batch(tmp_path, size=2)) is kind


@pytest.mark.parametrize(
    ("errno", "kind"),
    [
        (2070, QueueClosedError),
        (2081, ArrayTooLargeError),
        (2050, QueueFullError),
        (2045, RejectedError),
        (1007, ConfigError),
        (1800, UnavailableError),
    ],
)
def test_an_error_that_slurm_drmaa_calls_unspecified_is_taken_from_errno(library, tmp_path, errno, kind):
    with pytest.raises(AnybatchError) as caught:
        library(runBulkJobs=fails(UNSPECIFIED, errno=errno)).submit(make_batch(tmp_path, size=2))
    assert caught.type is kind
    assert STRERROR[errno] in str(caught.value)


@pytest.mark.parametrize(
    "words", ["add --account and try again", "job_submit: add --account", "AssocMaxSubmitJobLimit"]
)
def test_a_slurm_plugins_refusal_is_final_whatever_it_says(library, tmp_path, words):
    drmaa = library(runJob=fails(UNSPECIFIED, f"python: error: {words}\n", errno=-1))
    with pytest.raises(RejectedError, match=words):
        drmaa.submit(make_batch(tmp_path))


def test_a_sites_refusal_in_another_encoding_is_still_a_refusal(library, tmp_path):
    drmaa = library("SGE 8.1.9", runJob=lambda _: "Projekt fehlt für diesen Job".encode("latin-1").decode())
    with pytest.raises(RejectedError, match="Projekt fehlt"):
        drmaa.submit(make_batch(tmp_path))


@pytest.mark.parametrize("error", [POLICY, UNSPECIFIED])
@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("AssocMaxSubmitJobLimit", QueueFullError),
        ("QOSMaxWallDurationPerJobLimit", RejectedError),
        ("add --account and try again", RejectedError),
    ],
)
def test_slurms_reason_on_stderr_decides_and_is_still_printed(library, tmp_path, capfd, error, reason, kind):
    drmaa = library(runJob=fails(error, printed := f"python: error: {reason}\n", errno=2050))
    with pytest.raises(kind, match=reason):
        drmaa.submit(make_batch(tmp_path))
    os.write(2, b"later\n")
    assert capfd.readouterr().err == f"{printed}later\n"


def test_slurms_own_trouble_on_stderr_is_no_refusal(library, tmp_path):
    printed = "python: error: slurm_receive_msg: Socket timed out on send/recv operation\n"  # from its source
    assert (
        kind_of(library(runJob=fails(UNSPECIFIED, printed)).submit, make_batch(tmp_path)) is UnavailableError
    )


@pytest.mark.parametrize(
    ("codes", "submit", "query", "cancel"),
    [
        ((1, 2, 5, 6, 10, 12, 23), UnavailableError, UnavailableError, UnavailableError),
        ((3, 7, 8, 9, 11), ConfigError, ConfigError, ConfigError),
        ((4, 13, 14, 15), RejectedError, UnreadableError, UnreadableError),
        ((16,), QueueFullError, UnavailableError, UnavailableError),
        ((17,), RejectedError, ConfigError, RejectedError),
        ((24, 25, 99), UnreadableError, UnreadableError, UnreadableError),
    ],
)
def test_every_code_has_one_of_the_three_answers(library, tmp_path, codes, submit, query, cancel):
    for code in codes:
        fail = fails(f"{code}: some words")
        assert kind_of(library("Torque", runJob=fail).submit, make_batch(tmp_path)) is submit
        assert kind_of(library("Torque", initialize=fail).submit, make_batch(tmp_path)) is query
        assert kind_of(library("Torque", jobStatus=fail).monitor, [JOB]) is query
        assert kind_of(library("Torque", jobStatus=lambda _: "running", control=fail).cancel, [JOB]) is cancel


def test_a_session_that_the_program_closed_is_started_again(library):
    starts = []
    drmaa = library(initialize=starts.append, jobStatus=fails("5: No active session"))
    assert kind_of(drmaa.monitor, [JOB]) is UnavailableError
    drmaa.monitor([])
    assert len(starts) == 2


def test_a_cluster_whose_settings_are_wrong_stops_the_command(library):
    drmaa = library(initialize=fails("""1: SGE_ROOT directory "/no" doesn't exist"""))
    assert kind_of(drmaa.monitor, [JOB]) is ConfigError


def test_a_state_that_the_package_has_no_word_for_keeps_the_job_alive(library):
    assert states(library(jobStatus=lambda _: {}[0x50]), [JOB]) == [State.RUNNING]


def test_a_job_that_ends_just_before_its_cancel_is_no_error(library):
    late = fails("1: slurm_terminate_job error: Job/step already completing or completed,job_id: 7")
    library(jobStatus=gives("running", "done"), control=late).cancel([JOB])


@pytest.mark.parametrize(("system", "size"), [("SLURM 24.11.5", 1), ("Torque", 1000)])
def test_slurm_gets_no_bulk_jobs(library, system, size):
    assert library(system, index_variable="INDEX").capabilities().max_array_size == size


def test_an_administrators_hold_on_slurm_is_a_hold(library):
    assert states(library(jobStatus=gives("system_on_hold")), [JOB]) == [State.HELD]


@pytest.mark.parametrize(
    ("template", "seconds", "expected"),
    [
        ("--time={hms}", 90, "--time=00:02:00"),
        ("-t {hms}", 20, "-t 00:01:00"),
        ("--time={hms}", 3541, "--time=01:00:00"),
        ("--time={hms}", 48 * 3600, "--time=48:00:00"),
        ("--time=0:0:{seconds}", 90, "--time=00:02:00"),
        ("--time={minutes}", 5400, "--time=01:30:00"),
        ("--time=0:{minutes}", 90, "--time=0:2"),
        ("--comment={hms}", 90, "--comment=00:01:30"),
    ],
)
def test_slurm_gets_whole_minutes_rounded_up(library, tmp_path, template, seconds, expected):
    batch = make_batch(tmp_path, time=timedelta(seconds=seconds))
    assert library(resources={"time": template}).preview(batch).endswith(f" = {expected}")


def test_other_libraries_get_the_seconds(library, tmp_path):
    drmaa = library("Torque", resources={"time": "-l walltime={hms}"})
    assert drmaa.preview(make_batch(tmp_path, time=timedelta(seconds=90))).endswith("=00:01:30")


@pytest.mark.parametrize("per_second", [1, 1000, 10**6], ids=["sge", "univa", "ocs"])
def test_times_are_read_in_each_grid_engines_unit(library, per_second):
    end = ended()
    end.resourceUsage = {"start_time": f"{1_784_541_600 * per_second}.0000", "end_time": f"{2**64}.0000"}
    info = library("OCS 9.1.4", wait=gives(end)).exit_info([JOB])[JOB]
    assert (info.started.isoformat(), info.ended) == ("2026-07-20T10:00:00+00:00", None)


UNKNOWN = ended(255, aborted=True, signal="unknown signal?!")


@pytest.mark.parametrize(
    ("waits", "word", "expected"),
    [
        ([ended()], "done", [State.SUCCEEDED]),
        ([ended(), ended()], "failed", [State.FAILED]),  # cancelled before its start
        ([ended(), UNKNOWN], "failed", []),  # seen running, and then forgotten: on_missing in job.c
        ([UNKNOWN], "failed", []),
    ],
)
def test_an_end_that_slurm_drmaa_makes_up_is_not_believed(library, waits, word, expected):
    found = library(wait=gives(*waits), jobStatus=gives(word)).exit_info([JOB])
    assert [info.state for info in found.values()] == expected


@given(
    st.dictionaries(st.sampled_from(["cpu", "ru_maxrss", "end_time"]), st.text() | st.floats().map(str)),
    st.text(),
)
def test_any_usage_leaves_a_killed_job_failed(usage, signal):
    info = SimpleNamespace(hasSignal=True, terminatedSignal=signal, exitStatus=0, resourceUsage=usage)
    assert exit_info(info).state is State.FAILED


@given(code=st.integers(0, 30), words=st.text())
def test_any_error_of_the_library_is_one_of_ours_and_ends_no_job(library, code, words):
    with pytest.raises(AnybatchError, match=r"^DRMAA: "), translated():
        raise Exception(f"code {code}: {words}")
    if code != Code.NO_RUSAGE:  # which does say that the job has ended
        drmaa = library(jobStatus=fails(f"{code}: {words}"), wait=fails(f"{code}: {words}"))
        for hook in (drmaa.monitor, drmaa.exit_info):
            with contextlib.suppress(AnybatchError):
                assert hook([JOB]) == {}


@given(state=st.text(min_size=1).filter(lambda state: state not in ("done", "failed")))
def test_any_other_state_keeps_the_job_alive(library, state):
    assert not library(jobStatus=gives(state)).monitor([JOB])[JOB].state.ended


def test_on_slurm_a_job_loses_the_senders_variables_and_keeps_the_nodes(library, tmp_path, monkeypatch):
    for name in ("SENDER", "NODE"):
        monkeypatch.setenv(name, "it's\n$(the) sender's é")
    batch = make_batch(tmp_path, 'echo "${SENDER-unset} $NODE"; printenv PATH')
    library(runJob=lambda _: "7").submit(batch)
    argv = ["bash", str(tmp_path / f"{batch.token}.sh")]
    printed = subprocess.run(argv, env=os.environ | {"NODE": "node"}, capture_output=True, text=True)
    assert (printed.stdout, printed.stderr) == ("unset node\n/usr/local/bin:/usr/bin:/bin\n", "")


def test_on_slurm_the_primary_controller_tells_clusters_apart(library, tmp_path, monkeypatch):
    (tmp_path / "slurm.conf").write_text("#SlurmctldHost=old\nInclude hosts\nSlurmctldPort=7000-7003\n")
    (tmp_path / "hosts").write_text("SlurmctldHost=head(10.0.0.1)\nSlurmctldHost=backup\n")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    assert library().capabilities().controller == "head:7000"
