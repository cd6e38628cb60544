"""Exit codes, reasons and log lines of releases from 21.08 to 26.05.

The forms are those of src/squeue/print.c, src/common/job_state_reason.c, the `state_desc` texts in
src/slurmctld, and src/slurmd/slurmstepd/req.c.
"""

import pytest
from plugins.slurm.tests.helpers import make_handles
from plugins.slurm.tests.test_recorded import HEADERS

from anybatch import State
from anybatch.testing import ReplayShell
from anybatch_slurm import Slurm, _logs, _states

(JOB,) = make_handles(["7"])


@pytest.mark.parametrize(
    ("field", "reason", "expected"),
    [
        ("768", "NonZeroExitCode", (3, None, "NonZeroExitCode")),
        ("3:0", "NonZeroExitCode", (3, None, "NonZeroExitCode")),
        ("255:0", "NonZeroExitCode", (255, None, "NonZeroExitCode")),
        ("", "NonZeroExitCode", (None, None, "NonZeroExitCode")),
        ("139", "JobLaunchFailure", (None, 11, "JobLaunchFailure")),
        ("0:9", "RaisedSignal:9(Killed)", (None, 9, "RaisedSignal:9(Killed)")),
        ("0:1", "RaisedSignal:1(Hangup)", (None, 1, "RaisedSignal:1(Hangup)")),
        ("0:1", "JobLaunchFailure", (None, None, "JobLaunchFailure")),
        ("4021", "JobLaunchFailure", (None, None, "JobLaunchFailure")),
        ("0:53", "RaisedSignal:53(Real-time signal 19)", (None, None, "JobLaunchFailure")),
    ],
)
def test_exit_codes_in_every_form(field, reason, expected):
    row = f"7|N/A|{JOB.token}|FAILED|{field}|n1|1798200999|1798201000|main|0|{reason}\n"
    shell = ReplayShell([{"argv": ["squeue"], "stdout": HEADERS["squeue"] + row}], match="program")
    info = Slurm(shell, accounting=False).exit_info([JOB])[JOB]
    assert (info.state, info.exit_code, info.signal, info.reason) == (State.FAILED, *expected)


@pytest.mark.parametrize(
    "reason",
    [
        *("QOSMinCpuNotSatisfied", "QOSMinGRES", "QOSMinMemory", "QOSMinNode", "QOSMinBilling"),
        *("QOSMaxWallDurationPerJobLimit", "AssocMaxGRESPerNode", "MaxMemPerLimit", "QOSNotAllowed"),
        "Job's account not permitted to use this partition (gpu allows a,b not c)",
        "uid 5 not in group permitted to use this partition (gpu). groups allowed: a,b",
        "Reservation course is invalid",
        "launch failure limit exceeded requeued held",
    ],
)
def test_a_request_that_cannot_be_met_ends_with_its_reason(reason):
    status = _states.status("PENDING", reason, "main")
    assert (status.state, status.parked, reason in status.reason) == (State.FAILED, True, True)


@pytest.mark.parametrize(
    "reason",
    [
        *("QOSMaxCpuPerUserLimit", "QOSMaxJobsPerUserLimit", "MaxNodePerAccount", "AssocGrpCPUMinutesLimit"),
        *("InvalidAccount", "InvalidQOS", "PartitionNodeLimit", "PartitionInactive", "Constraints"),
        "ReqNodeNotAvail, Reserved for maintenance",
        "No suitable topology unit found",
    ],
)
def test_a_job_that_may_yet_start_keeps_waiting(reason):
    assert _states.status("PENDING", reason, "main", waited=10**6).state is State.PENDING


@pytest.mark.parametrize(
    ("line", "state"),
    [
        ("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE to SIGNAL Terminated ***", State.CANCELLED),
        ("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TASK FAILURE ***", None),
        ("Detected 1 oom-kill event(s) in StepId=7.batch.", State.OUT_OF_MEMORY),
        ("Detected 2 oom_kill events in StepId=7.batch.", State.OUT_OF_MEMORY),
    ],
)
def test_log_lines(line, state):
    cause = _logs.parse(f"error: {line}\n", "job 7 task  run 0\n")[None]
    assert (cause and cause.state) is state
