"""What real schedulers show of our jobs, and `update` by their ids."""

import subprocess

import pytest
from core.tests.cli.helpers import until

from anybatch import Client, JobSpec, RejectedError
from anybatch._engine import job_files

# A comment of the user's, a command that lists a job in full, and what precedes an index in an id.
SCHEDULERS = {
    "slurm": (["--comment=my own"], ["scontrol", "show", "job"], "_"),
    "sge": (["-ac", "note=my own"], ["qstat", "-j"], "."),
    "htcondor": ({"description": "my own"}, ["condor_q", "-long"], "."),
}
GATE = "until [ -e gate ] || ((SECONDS > 200)); do sleep 0.2; done"


@pytest.mark.parametrize(
    "backend", [pytest.param(name, marks=pytest.mark.scheduler(name)) for name in SCHEDULERS]
)
def test_names_indices_comments_codes_and_updates(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    native, show, separator = SCHEDULERS[backend]
    client = Client(backend, config={"scheduler": {"poll_interval": "2s"}})

    def listing(job):
        number = job.native_id.partition(separator)[0]
        return subprocess.run([*show, number], capture_output=True, text=True, check=True).stdout

    try:
        spec = JobSpec(f"{GATE}; echo $ANYBATCH_INDEX; exit 77", name="align", stdout="o {index}", time="5m")
        jobs = client.submit_many([spec] * 2, indices=[10, 30])
        child = client.submit(JobSpec("true", after_any=jobs[1].native_id, native={backend: native}))
        shown = listing(jobs[0])
        assert "align-" in shown
        assert f"{jobs[0].id} and 1 more: cwd={tmp_path} stdout={tmp_path}/o%2010" in shown
        if backend != "htcondor":
            assert [job.native_id.partition(separator)[2] for job in jobs] == ["10", "30"]
            assert "my own" in listing(child)
            place = child.native_id
            with pytest.raises(RejectedError, match="nothing was changed"):
                client.update(place, queue="nowhere")
            assert child.native_id == place
        assert client.update(child.native_id or child, time="7m") == [child]
        (tmp_path / "gate").touch()
        assert [info.exit_code for info in client.wait([*jobs, child], timeout=240)] == [77, 77, 0]
        assert [job.stdout.read_text() for job in jobs] == ["10\n", "30\n"]
        handle = job_files.handle(jobs[1]._row())
        assert until(lambda: client._context.cluster().backend.exit_info([handle]))[handle].exit_code == 77
    finally:
        (tmp_path / "gate").touch()
        client.cancel(client.jobs())
