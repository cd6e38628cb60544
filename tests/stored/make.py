"""Writes the fixture of the current format: `python -m tests.stored.make`. Never rewrite a released one."""

import dataclasses
import json
import os
import shutil
from pathlib import Path
from unittest import mock

from core.tests.sim import simulated, until

from anybatch import JobSpec
from anybatch._journal.migrations import FORMAT
from anybatch.cli._output.json_lines import as_json

HOME = Path("/tmp/anybatch-stored")  # the test moves the fixture from here


def describe(client, jobs):
    """All that the API says about these jobs, as JSON."""
    found = [
        [as_json(snapshot), snapshot.key, vars(job.spec), list(map(dataclasses.asdict, job.attempts()))]
        for job, snapshot in zip(jobs, client.snapshots(jobs), strict=True)
    ]
    return json.loads(json.dumps(found, default=str))


def make():
    target = Path(__file__).with_name(f"format-{FORMAT}")
    HOME.mkdir()
    os.chdir(HOME)
    with (
        simulated() as sim,
        mock.patch("sys.prefix", "/usr"),
        mock.patch.dict(os.environ, {"PATH": os.defpath, "HOME": str(HOME), "INHERITED": "kept"}, clear=True),
    ):
        client = sim.client(state_dir=HOME, scheduler={"poll_interval": "1h"})
        failed = JobSpec(
            "echo $ANYBATCH_ATTEMPT; exit 3", name="é 'x'", retries=1, memory="1G", time="1h", env={"A": "b"}
        )
        specs = [JobSpec(["echo", "out"], native={"sim": ["-x"]}), failed, JobSpec("true", after=failed)]
        ended = client.submit_many(specs, label="label", keys="abc")
        ended.append(client.submit(JobSpec("true", stdout="named/{id}")))
        ended[-1].cancel()
        sim.drive(sim.client(state_dir=HOME), ended)

        unread = client.submit_many([JobSpec("true"), JobSpec("exit 4")], pack=2)
        pending = client.submit(JobSpec("echo pending"))
        sim.can(ordering=False)
        client = sim.client(state_dir=HOME, scheduler={"poll_interval": "1h"})
        barrier = client.submit(JobSpec(None, after=[unread[0], pending]))
        client.submit(JobSpec("echo $INHERITED $OWN", env={"OWN": "own"}, after=barrier, name="unsent"))
        until(lambda: pending.native_id)
        facts = {
            "ended": describe(client, ended),
            "script": sim.of(pending).batch.script,
            "id": pending.native_id,
        }
        sim.run(sim.of(unread[0]))
    for lock in HOME.glob("*.lock"):
        lock.unlink()
    shutil.rmtree(HOME / "clients")
    (HOME / "expected.json").write_text(json.dumps(facts, indent=1) + "\n")
    shutil.copytree(HOME, target, symlinks=True)
    shutil.rmtree(HOME)


if __name__ == "__main__":
    make()
