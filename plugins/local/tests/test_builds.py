"""Builds of Python that lack optional parts. conda-forge's is compiled against an old C library."""

import signal
import sys

import pytest
from plugins.local.tests.helpers import alive, patch_supervisor, python

from anybatch import State

# What conda-forge's Python 3.14.8 for linux-64 lacks, and its words for that.
CONDA_FORGE = """
def posix_spawn(*arguments, setsid=False, real=os.posix_spawn, **options):
    if setsid:
        raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
    return real(*arguments, **options)
os.posix_spawn = os.posix_spawnp = posix_spawn
for name in ("pidfd_open", "P_PIDFD", "memfd_create", "copy_file_range"):
    vars(os).pop(name, None)
vars(signal).pop("pidfd_send_signal", None)
"""
BARE = """
import subprocess
subprocess._USE_POSIX_SPAWN = False
for name in ("posix_spawn", "posix_spawnp", "pidfd_open", "waitid", "sched_getaffinity", "sched_setaffinity"):
    vars(os).pop(name, None)
sys.modules["ctypes"] = None
"""
REFUSING_KERNEL = """
def refuse(*arguments):
    raise OSError(errno.{}, "refused")
signal.pidfd_send_signal = refuse
"""


@pytest.mark.parametrize(
    "build",
    [CONDA_FORGE, BARE, REFUSING_KERNEL.format("ENOSYS"), REFUSING_KERNEL.format("EPERM")],
    ids=["conda-forge", "bare", "no system call", "forbidden system call"],
)
def test_a_job_leads_a_session_gets_signals_and_is_cancelled_whole(queue, monkeypatch, build):
    patch_supervisor(monkeypatch, build)
    assert queue.end(queue.job("exit 3")).exit_code == 3
    session = python("import os; print(os.getsid(0))")
    job = queue.job(f"trap 'echo $$ > seen' USR1; sleep 600 & echo $! >> pids; {session} >> pids; gate never")
    child, leader = queue.pids("pids", 2)
    queue.backend.control([job], "signal", "USR1")
    assert queue.pids("seen", 1) == [leader]
    queue.backend.cancel([job])
    end = queue.end(job)
    assert (end.state, end.signal, alive(child)) == (State.CANCELLED, signal.SIGTERM, False)
    assert (queue.folder / "supervisor.log").read_text() == ""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_job_holds_nothing_of_the_supervisor_and_ignores_no_signal(queue, monkeypatch):
    patch_supervisor(monkeypatch, "import warnings; warnings.simplefilter('always')")
    job = queue.job("readlink /proc/$$/fd/[0-9] > seen; grep SigIgn /proc/self/status >> seen")
    queue.end(job)
    *files, ignored = queue.lines("seen")
    assert files == ["/dev/null", str(job.folder / "log"), str(job.folder / "log")]
    assert int(ignored.split()[1], 16) & 0x7FFFFFFF == 0  # the C library keeps the next two for itself
    assert (queue.folder / "supervisor.log").read_text() == ""
