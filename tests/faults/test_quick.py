"""Small versions of the scenarios that need no cluster of their own. They run side by side."""

import sys

import pytest
from tests.faults import mounts, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and flock")

SEED, SECONDS = 1, 220
KILLED = "client killed at a random moment"
CUT = "answer cut off mid-line, with status 0"
BANNER = "command prints a banner"
# Each scenario, and faults that must have struck in it.
SCENARIOS = {
    "local.random_kills": [KILLED],
    "local.crowd": ["eight processes and eight threads on one journal"],
    "local.keeper_killed": ["keeper killed"],
    "local.supervisor_killed": ["local supervisor killed"],
    "slurm.random_kills": [KILLED],
    "slurm.lost_answers": [
        "client killed between the journal write and the submit",
        "client killed between the submit and its answer",
        "submit accepted, but reported as timed out",
        CUT,
        BANNER,
    ],
    "slurm.bad_answers": [CUT, "command hangs"],
    "slurm.banners": [BANNER],
    "slurm.cancelled_from_outside": ["pack cancelled from outside"],
    "slurm.deleted_spool": ["spool deleted"],
    "slurm.workers_killed": ["worker killed, with a client", "worker killed, with no client"],
    "slurm.workers_cancelled": [f"worker cancelled from outside, with {each} client" for each in ("a", "no")],
    "slurm.workers_suspended": ["worker suspended, with a client"],
    "slurm.workers_timed_out": ["worker cut off by its time limit, with a client"],
}
USERS = {
    "restored_journal": ["journal restored"],
    "deleted_journal": ["journal deleted"],
    "purged_spool": ["spool's files purged", "spool deleted"],
    "clean_and_retry": ["clean at a random moment", "retry at a random moment"],
    "stopped_clients": [f"client stopped by {name} at a random moment" for name in ("STOP", "TSTP")],
    "stopped_keepers": ["keeper stopped"],
    "two_configurations": ["jobs sent by another project's client or keeper"],
    "locks_do_not_hold": ["two hosts whose locks do not reach each other"],
    "slow_files": ["journal and spool on sshfs, with delayed visibility"],
}
SCENARIOS |= {f"{backend}.{name}": USERS[name] for backend in ("local", "slurm") for name in USERS}


def can_run(name):
    return name.partition(".")[2] not in run.MOUNTING or mounts.usable()


@pytest.fixture(scope="module")
def running(request, tmp_path_factory):
    """Starts the scenario of each test that was selected, and will not be skipped."""
    folder = tmp_path_factory.mktemp("faults")
    items = [item for item in request.session.items if getattr(item, "function", None) is test_scenario]
    names = [item.callspec.params["name"] for item in items if not item.get_closest_marker("skip")]
    processes = {
        name: run.start(name, folder, SEED, quick=True, seconds=SECONDS) for name in names if can_run(name)
    }
    yield folder, processes
    for process in processes.values():
        process.wait()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.scheduler("slurm")] if name.startswith("slurm") else [])
        for name in SCENARIOS
    ],
)
def test_scenario(running, name):
    if not can_run(name):
        pytest.skip("it needs root, FUSE, bindfs, sshfs and sshd")
    folder, processes = running
    tally = run.result(name, folder, processes[name])
    assert (tally["problems"], tally["complaints"]) == ([], [])
    assert set(SCENARIOS[name]) <= set(tally["faults"])
