"""The API and the Executor, through a real sshd in front of Slurm."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest
from plugins.remote.tests.helpers import until, write

import anybatch_farm
from anybatch import Client, Job, JobSpec, RejectedError, SpecError, State, Watch
from anybatch_dask import Cluster
from anybatch_futures import Executor
from anybatch_remote._api.client import RemoteClient
from anybatch_remote._api.job import RemoteJob
from anybatch_remote._api.watch import RemoteWatch

on_slurm = pytest.mark.scheduler("slurm")

NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
for cell in [
    "import dataclasses, getpass, helper; from anybatch import Client; from anybatch_futures import Executor",
    "@dataclasses.dataclass\\nclass Fit:\\n    loss: int\\n    user: str",
    "def fit(x):\\n    return Fit(helper.square(x), getpass.getuser())",
    "print(Executor(Client(remote='cluster')).submit(fit, 7).job.id)",
]:
    InteractiveShell.instance().run_cell(cell).raise_error()
"""
LATER = """
import sys, anybatch_futures
print(anybatch_futures.result(sys.argv[1]), anybatch_futures.sweep("fit")[0].args)
"""


@pytest.mark.parametrize(("core", "remote"), [(Client, RemoteClient), (Job, RemoteJob), (Watch, RemoteWatch)])
def test_each_documented_member_has_its_remote_form(core, remote):
    documented = inspect.getsource(core).partition("# For the commands")[0]
    names = {name for name in vars(core) if not name.startswith("_") and f"def {name}(" in documented}
    assert names and names - {"id", "group"} - vars(remote).keys() == set()


def test_what_cannot_work_from_afar_is_refused_before_any_connection():
    client = Client(remote="nowhere.invalid")
    with pytest.raises(SpecError, match="start the cluster in a Python there"):
        Cluster(client=client)
    with pytest.raises(SpecError, match="anybatch farm --remote"):
        anybatch_farm.run([{"cmd": "true"}], client)


@on_slurm
def test_jobs_are_submitted_followed_and_changed(login, gate):
    client = Client(remote="cluster")
    assert isinstance(client, Client) and client.backend == "slurm" and client.capabilities.ordering
    write({"parent.py": "open('a', 'w').write('made')"})
    parent = JobSpec([sys.executable, Path("parent.py").resolve()], outputs=["a"], time="2m")
    child = JobSpec(f"cat a; {gate.wait}", after=[parent])
    first, second = client.submit_many([parent, child], label="pair", keys="xy")
    assert next(client.as_completed([first, second])) is first and Path("a").read_text() == "made"
    until(lambda: second.status().state is State.RUNNING)
    with pytest.raises(TimeoutError):
        second.wait(0.1)
    second.cancel()
    assert second.wait().state is State.CANCELLED and second.stdout.read_text() == "made"
    assert client.counts(first.group) == {State.SUCCEEDED: 1, State.CANCELLED: 1}
    assert [(each.key, each.resources.time) for each in client.snapshots(client.jobs(label="pair"))] == [
        ("x", parent.time),
        ("y", None),
    ]
    gate.open()
    (again,) = client.retry(first.group, memory="10M")
    assert again.wait().state is State.SUCCEEDED and client.earlier_tries(again) == [second]
    with pytest.raises(RejectedError, match="partition"):
        client.submit(JobSpec("true", queue="absent"))
    good, bad = client.resolve([JobSpec("true", inputs=["a"]), JobSpec("true", warn_before="1m")])
    assert good.inputs == ("a",) and isinstance(bad, SpecError)


@on_slurm
def test_a_notebooks_function_runs_there_and_a_later_process_gets_its_result(login):
    write({"helper.py": "def square(x): return x * x"})
    variables = os.environ | {"IPYTHONDIR": str(Path("../ipython").resolve())}
    id = subprocess.check_output([sys.executable, "-c", NOTEBOOK], text=True, env=variables).strip()
    shown = subprocess.check_output([sys.executable, "-c", LATER, id], text=True)
    assert shown == "Fit(loss=49, user='nobody') (7,)\n"


@on_slurm
@pytest.mark.filterwarnings("ignore:.*cluster")
def test_an_executor_takes_files_or_a_folder_there_and_outlasts_an_outage(login, gate):
    write({"data": "the laptop's"})
    login.write("there/data", "the cluster's")
    with Executor(cwd="~/there") as executor:
        assert executor.submit(Path("data").read_text).result() == "the cluster's"
    with Executor(inputs=["."], outputs=["copy"]) as executor:
        future = executor.submit(os.system, f"{gate.wait}; cp data copy")
        until(future.running)
        login.wire.cut()
        gate.open()
        assert future.result() == 0 and Path("copy").read_text() == "the laptop's"
