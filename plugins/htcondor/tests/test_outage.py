"""A private pool, whose schedd is stopped for 30 s while jobs wait, run and end."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from plugins.htcondor.tests.helpers import condor, make_batch, until
from testbeds import Testbed

from anybatch import Client, JobSpec, RejectedError, Shell, State, UnavailableError
from anybatch_htcondor import HTCondor

pytestmark = pytest.mark.scheduler("htcondor")

OUTAGE_SECONDS = 30
ENDS = {
    "ends during": (State.SUCCEEDED, 0),
    "fails during": (State.FAILED, 3),
    "ends after": (State.SUCCEEDED, 0),
    "cancelled during": (State.CANCELLED, None),
    "throttled": (State.SUCCEEDED, 0),
    "submitted during": (State.SUCCEEDED, 0),
}


def submit_before(client, folder):
    def spec(name, gate, code=0):
        wait = f"until [ -e {folder.parent}/{gate} ]; do sleep 1; done"
        return JobSpec(f"echo ran >>'{folder}/{name}'; {wait}; echo done; exit {code}", name=name)

    specs = [
        spec("ends during", "down"),
        spec("fails during", "down", 3),
        spec("ends after", "up"),
        spec("cancelled during", "never"),
        spec("throttled", "down"),
    ]
    return dict(zip(ENDS, client.submit_many(specs, max_running=4), strict=False))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """For each mode: the folder, the jobs, and the states that they showed during the outage."""
    root = tmp_path_factory.mktemp("outage")
    with Testbed("htcondor"):
        clients, jobs = {}, {}
        for mode in ("shared", "carried"):
            (root / mode).mkdir()
            config = {
                "scheduler": {"poll_interval": "1s", "grace": "10s"},
                "backends": {"htcondor": {"shared_filesystem": mode == "shared"}},
            }
            clients[mode] = Client("htcondor", state_dir=root / f"{mode}-state", config=config)
            jobs[mode] = submit_before(clients[mode], root / mode)
        first = [job for group in jobs.values() for name, job in group.items() if name != "throttled"]
        until(
            lambda: len(list(root.glob("*/* *"))) == 8 and all(j.status().state == "running" for j in first)
        )

        condor("condor_off", "-fast", "-daemon", "schedd")
        until(lambda: subprocess.run(["condor_q"], capture_output=True).returncode)
        back = time.monotonic() + OUTAGE_SECONDS
        (root / "down").touch()
        for mode, group in jobs.items():
            command = f"echo ran >>'{root}/{mode}/submitted during'; echo done"
            group["submitted during"] = clients[mode].submit(JobSpec(command))
            with pytest.raises(UnavailableError, match="The cancel is noted"):
                group["cancelled during"].cancel()
        seen = {(mode, name): set() for mode in jobs for name in ENDS}
        while time.monotonic() < back:
            for (mode, name), states in seen.items():
                states.add(jobs[mode][name].status().state)
            time.sleep(0.5)
        condor("condor_on", "-daemon", "schedd")
        until(lambda: not subprocess.run(["condor_q"], capture_output=True).returncode)
        (root / "up").touch()
        until(lambda: all([jobs[mode][name].status().state.ended for mode, name in seen]))  # noqa: C419
        yield root, jobs, seen


@pytest.mark.parametrize("name", ENDS)
@pytest.mark.parametrize("mode", ["shared", "carried"])
def test_no_state_changes_wrongly_and_the_job_ends_right(run, mode, name):
    root, jobs, seen = run
    job, (state, code) = jobs[mode][name], ENDS[name]
    allowed = {State.PENDING} if name in ("throttled", "submitted during") else {State.RUNNING}
    if mode == "shared" and name in ("ends during", "fails during"):
        allowed.add(state)  # its exit record needs no schedd
    assert seen[mode, name] <= allowed
    end = job.wait(0)
    assert end.state is state
    assert (root / mode / name).read_text() == "ran\n"
    if code is not None:
        assert (end.exit_code, job.stdout.read_text()) == (code, "done\n")


@pytest.mark.usefixtures("run")
def test_a_schedd_that_forbids_throttles_never_drops_one(tmp_path):
    backend, setting = HTCondor(Shell()), "SCHEDD_ALLOW_LATE_MATERIALIZE"
    assert backend.capabilities().throttle
    with Path(os.environ["CONDOR_CONFIG"]).open("a") as config:
        config.write(f"{setting} = false\n")
    assert not backend.capabilities().throttle
    condor("condor_reconfig")
    until(lambda: condor("condor_config_val", "-schedd", setting).strip() == "false")
    batch = make_batch(tmp_path, size=2, max_running=1)
    with pytest.raises(RejectedError, match="cannot keep max_running"):
        backend.submit(batch)
    assert backend.find(batch) is None
