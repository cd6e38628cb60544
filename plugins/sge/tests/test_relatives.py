"""Open Cluster Scheduler, and Univa and Altair Grid Engine. None was run: these are stand-ins.

Open Cluster Scheduler's records are laid out as by showjob() in source/clients/qacct/ocs_qacct.cc of 9.1.4.
Its execd_ck_to_do.cc sets `deleted_by` at a limit, from 9.1.2 on, and reaper_execd.cc sets `failed` to 100.
Altair's codes and words are those that its users quote from qacct in public repositories.
"""

import pytest
from plugins.sge.tests.helpers import DATA, answering, handle

from anybatch import State

JOB = handle("4", "d" * 12)
MIB = 1024**2
NO_QUEUE_LIMITS = "h_rt INFINITY\nh_rss INFINITY\nh_vmem INFINITY\n"
BOTH = "-l h_rt=600,h_vmem=50M"


def ocs_end(requests=BOTH, queue=NO_QUEUE_LIMITS, **changes):
    fields = {
        "qname": "all.q",
        "hostname": "n1",
        "jobname": "dddddddddddd-test",
        "jobnumber": 4,
        "taskid": "undefined",
        "pe_taskid": "NONE",
        "submit_cmd_line": f"qsub -terse -N dddddddddddd-test -pe smp 2 {requests} -w e",
        "start_time": "2026-07-20 10:00:00.000123",
        "end_time": "2026-07-20 10:00:05.000456",
        "slots": 2,
        "failed": "100 : assumedly after job",
        "exit_status": 137,
        "deleted_by": "execd@n1",
        "ru_wallclock": 5,
        "ru_maxrss": 4000,
        "wallclock": "5.100",
        "cpu": "0.020",
        "maxvmem": 20 * MIB,
        "maxrss": 10 * MIB,
    } | changes
    text = "".join(f"{key:35}{value:<20}\n" for key, value in fields.items() if value is not None)
    return answering(("qacct", f"{'=' * 62}\n{text}"), ("qconf", queue)).exit_info([JOB])[JOB]


@pytest.mark.parametrize("deleted_by", ["execd@n1", None], ids=["9.1", "9.0"])
@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"ru_wallclock": 600}, State.TIMEOUT),
        ({"ru_wallclock": 590, "wallclock": "600.400"}, State.TIMEOUT),
        ({"maxvmem": 101 * MIB}, State.OUT_OF_MEMORY),
        ({"requests": "-l 'h_rss=50M,hostname=n1|n2'", "maxrss": 101 * MIB}, State.OUT_OF_MEMORY),
        ({"requests": "", "queue": "h_rt 0:0:5\n"}, State.TIMEOUT),
        ({"requests": "", "queue": "h_rss 4M\n"}, State.OUT_OF_MEMORY),
    ],
)
def test_a_kill_at_a_limit_is_told_by_what_the_job_used(deleted_by, changes, state):
    assert ocs_end(deleted_by=deleted_by, **changes).state is state


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"ru_wallclock": 595}, State.TIMEOUT),
        ({"requests": "-l h_vmem=50M"}, State.TIMEOUT),
        ({"requests": "-l h_rt=600"}, State.OUT_OF_MEMORY),
        ({"requests": ""}, State.FAILED),
    ],
)
def test_a_limit_that_the_site_added_is_the_one_that_is_left(changes, state):
    assert ocs_end(**changes).state is state


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"deleted_by": "alice@login", "ru_wallclock": 600}, State.CANCELLED),
        ({"deleted_by": None}, State.FAILED),
        ({"deleted_by": None, "requests": "-l h_rt=1::"}, State.FAILED),
        ({"deleted_by": "qmaster@head"}, State.FAILED),
        ({"deleted_by": "qmaster@head", "failed": "37  : qmaster enforced h_rt limit"}, State.TIMEOUT),
    ],
)
def test_only_a_persons_qdel_is_a_cancel(changes, state):
    assert ocs_end(**changes).state is state


def test_a_queue_whose_limits_may_not_be_read_costs_only_the_cause():
    denied = {"rc": 1, "stderr": 'denied: host "login" is neither submit nor admin host\n'}
    info = ocs_end(requests="", queue=denied)
    assert (info.state, info.signal) == (State.FAILED, 9)


def test_times_and_usage_are_read_unless_they_were_not_measured():
    info = ocs_end()
    assert info.started.isoformat() == "2026-07-20T10:00:00.000123+00:00"
    assert info.usage.max_rss_bytes == 10 * MIB
    info = ocs_end(deleted_by=None, maxrss=2**64, cpu=f"{2**64 / 1e9:.3f}")  # CS-2410 in its release notes
    assert (info.state, info.usage.cpu_seconds, info.usage.max_rss_bytes) == (State.FAILED, None, 4000 * 1024)


@pytest.mark.parametrize("deleted_by", ["NONE", "execd@n1"])
@pytest.mark.parametrize(
    ("failed", "state"),
    [
        ("44  : execd enforced h_rt limit", State.TIMEOUT),
        ("46  : execd enforced h_vmem limit", State.OUT_OF_MEMORY),
        ("47  : execd enforced h_rss limit", State.OUT_OF_MEMORY),
        ("52  : cgroups enforced memory limit", State.OUT_OF_MEMORY),
    ],
)
def test_altair_names_the_limit(failed, state, deleted_by):
    code, _, words = failed.partition(":")
    for said in (failed, code, f"77 :{words}"):  # either half is enough
        assert ocs_end(failed=said, deleted_by=deleted_by).state is state


@pytest.mark.parametrize("label", ["error reason               1:  ", "error_reason               1:"])
def test_the_reason_for_an_error_state(label):
    """The labels of 9.1's ocs_client_job.cc, and of ocs_QStatJobViewPlain.cc after it."""
    details = f"job_number:                      2\n{label} 2026-07-20 10:00:00.000123 [0:55]: can't chdir\n"
    parked = handle("2", "b" * 12)
    sge = answering(("qstat", (DATA / "qstat.xml").read_text()), ("qstat", details))
    assert sge.monitor([parked])[parked].reason == "Eqw: can't chdir"
