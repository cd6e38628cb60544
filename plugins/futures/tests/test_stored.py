"""Results that a release left in a spool. `stored/VERSION` has files that its Executor wrote."""

import pickle
import shutil
from pathlib import Path

import pytest

import anybatch_futures
from anybatch import Client, ExitInfo, JobSpec, Resources, SpecError, State, Status, Usage, parse_size
from anybatch_futures import Executor, JobError, results
from anybatch_futures._node import files
from anybatch_futures._unpickling import Reader

STORED = Path(__file__).with_name("stored") / "0.1.0"


def result_of(stored, function):
    """Read a stored file as the result of a job that ends as `function` does."""
    client = Client("local")
    with Executor(client) as pool:
        job = pool.submit(function).job
    path = results.result_path(job)
    shutil.copy(STORED / stored, path)
    Path(files.kept_failure(path, job.id)).unlink(missing_ok=True)  # that release kept none
    return anybatch_futures.result(job.id, client)


def test_public_values_load():
    state, spec, info, status, resources, error, function = result_of("returned.result", lambda: None)
    assert state is State.SUCCEEDED
    assert spec == JobSpec(
        ["echo", "a"], memory="1G", env={"A": "b"}, after=JobSpec("true"), retries=1, retry_on=["timeout"]
    )
    assert info == ExitInfo(State.FAILED, 3, usage=Usage(1.5))
    assert status == Status(State.PENDING, "held", parked=True)
    assert resources == Resources(cpus=2)
    assert (type(error), str(error)) == (SpecError, "bad")
    assert function is parse_size


def test_a_raised_error_loads():
    with pytest.raises(JobError, match="it died") as caught:
        result_of("raised.result", lambda: 1 / 0)
    assert caught.value.info == ExitInfo(State.TIMEOUT)


def unpickle_name(module, name):
    stored = (True, f"\x80\x04c{module}\n{name}\n.".encode("latin-1"), "")
    return results.unpickle_outcomes([stored], Path("0.result"), Reader())[0].unwrap()


def test_a_name_that_left_a_module_which_is_still_there_loads():
    assert unpickle_name("anybatch.errors", "State") is State
    assert unpickle_name("anybatch.errors", "State.FAILED") is State.FAILED


@pytest.mark.parametrize(("module", "name"), [("anybatch_other", "State"), ("anybatch.model", "Private")])
def test_no_other_name_is_looked_for(module, name):
    with pytest.raises(pickle.UnpicklingError, match=f"No module named '{module}'"):
        unpickle_name(module, name)
