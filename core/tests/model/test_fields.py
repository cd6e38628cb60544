import dataclasses
import pickle
import re
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import JobSpec, SpecError, format_duration, format_size, parse_duration, parse_size
from anybatch._model import fields
from anybatch._model.spec import restore

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.timedeltas(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize(
    ("given", "size"),
    [
        ("512M", 2**29),
        ("4G", 2**32),
        ("4 GB", 2**32),
        ("1.5GiB", 3 * 2**29),
        ("4g", 2**32),
        (2**20, 2**20),
        ("1.0000001M", 2**20 + 1),
    ],
)
def test_sizes(given, size):
    assert parse_size(given) == size


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ("90s", 90),
        ("2h30m", 9000),
        ("1-12:00:00", 129600),
        ("01:30:00", 5400),
        ("1.5 hours", 5400),
        (timedelta(seconds=1.2), 2),
    ],
)
def test_time_limits(given, seconds):
    assert JobSpec("x", time=given).time == timedelta(seconds=seconds)


@given(st.integers(2**20, 2**58), st.integers(1, 10**8))
def test_what_is_printed_reads_back_and_is_never_less(size, seconds):
    assert size <= parse_size(format_size(size)) <= size * 1.1
    assert parse_duration(format_duration(seconds)).total_seconds() == seconds


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"memory": "4000"}, "write '4000M' or '4000G'"),
        ({"memory": 4000}, "write '4000M' or '4000G'"),
        ({"memory": "4 apples"}, "like '512M'"),
        ({"time": "30"}, "write '30s', '30m' or '30h'"),
        ({"time": 30}, "has no unit"),
        ({"time": "10:00"}, "write '10m0s' or '10h0m'"),
        ({"time": "0s"}, "more than zero"),
        ({"memroy": "1G"}, "did you mean 'memory'"),
        ({"partition": "x"}, "did you mean 'queue'"),
        ({"mem": "1G"}, "did you mean 'memory'"),
        ({"cores": 4}, "choose from .*cpus"),
        ({"cmd": "x"}, "choose from .*command"),
        ({"cpus": 0}, "whole number from 1"),
        ({"cpus": True}, "whole number"),
        ({"queue": "a\n#SBATCH"}, "no name for a scheduler"),
        ({"hosts": "a,b"}, "as a list"),
        ({"env": {"A B": "x"}}, "letters, digits and _"),
        ({"env": {"UID": "0"}}, "bash reserves"),
        ({"native": ["--qos=high"]}, "keyed by backend"),
        ({"prefix": "nice -n 5"}, "list of words"),
        ({"retry_on": ["succeeded"]}, "cannot hold"),
        ({"warn_signal": "KILL"}, "must be one of"),
        ({"command": []}, "empty"),
        ({"command": " "}, "empty"),
        ({"command": ["a\0b"]}, "NUL"),
        ({"command": "x" * (2**20 + 1)}, "limit is 1,048,576"),
        ({"command": ["x" * 100_000] * 11}, "limit of 1 MiB"),
    ],
)
def test_bad_fields_name_the_fix(given, message):
    with pytest.raises(SpecError, match=message):
        JobSpec(**{"command": "true", **given})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cwd": "missing"}, "does not exist: make it"),
        ({"stdin": "missing"}, "does not exist"),
        ({"inputs": "missing"}, "does not exist"),
        ({"outputs": "../x"}, "not inside the working folder"),
        ({"warn_before": "1m"}, "needs a time limit"),
        ({"cpus": 3, "ranks_per_node": 2}, "multiple of"),
        ({"stdout": "same"}, "two jobs would write"),
        ({"stdout": "{index}", "stderr": "1"}, "two jobs would write"),
    ],
)
def test_fields_that_do_not_fit_together_are_refused_at_submit(sim, client, given, message):
    with pytest.raises(SpecError, match=message):
        client.submit_many([JobSpec("true", **given)] * 2)
    assert (sim.batches, client.jobs()) == ([], [])


@given(st.sampled_from(sorted(fields.CHECKS)), anything)
def test_any_value_is_refused_or_survives_the_journal(name, value):
    try:
        spec = JobSpec(**{"command": "true", name: value})
    except SpecError:
        return
    assert restore(fields.decode(fields.encode(vars(spec)))) == spec
    assert spec.replace() == spec


def test_a_spec_is_a_frozen_dataclass():
    spec = JobSpec(["a", 1], gpus="a100:4", env={"A": "b"})
    assert (spec.command, spec.gpus, spec.gpu_type) == (("a", "1"), 4, "a100")
    assert {field.name for field in dataclasses.fields(spec)} == fields.CHECKS.keys()
    assert dataclasses.replace(spec, cpus=2).cpus == 2
    assert dataclasses.asdict(JobSpec("x"))["native"] == {}
    assert pickle.loads(pickle.dumps(spec)) == spec
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.cpus = 3


def test_every_field_is_documented():
    assert set(re.findall(r"^ {4,8}(\w+): ", JobSpec.__doc__, re.MULTILINE)) == fields.FIELDS.keys()


def test_a_request_keeps_the_order_that_journals_have_stored():
    stored = ["cpus", "memory", "disk", "gpus", "gpu_type", "nodes", "ranks_per_node", "hosts", "time"]
    stored += ["queue", "account", "priority", "native", "restartable", "inherit_env"]
    assert [name for name in fields.REQUEST if name in stored] == stored
    assert len(set(fields.REQUEST)) == len(fields.REQUEST)
    assert set(fields.REQUEST) <= fields.FIELDS.keys()
