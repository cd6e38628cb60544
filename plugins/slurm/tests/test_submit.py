"""How a batch becomes sbatch's arguments."""

import shlex
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.slurm.tests.helpers import make_batch, make_handles

from anybatch import Client, ConfigError, QueueFullError, Shell, SpecError
from anybatch_slurm import Slurm, _ids, _native, _submit


def flags(size=1, folder="/spool", options=None, **fields):
    return shlex.split(Slurm(Shell(), **options or {}).preview(make_batch(folder, size=size, **fields)))


def native_flags(native):
    return _native.flags(make_batch("/spool", native=native).native_words())


def dependency(parents, size=1, paired=False):
    return _submit.dependency(
        make_batch("/spool", size=size, after=tuple(make_handles(parents)), paired=paired)
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "--no-requeue"),
        ({"cpus": 1}, "--cpus-per-task=1"),
        ({"cpus": 8, "ranks_per_node": 4, "nodes": 2}, "--nodes=2 --ntasks-per-node=4 --cpus-per-task=2"),
        ({"memory": 2**30 + 1, "disk": 1}, "--mem=1025M --tmp=1M"),
        ({"time": timedelta(seconds=1)}, "--time=1"),
        ({"time": timedelta(days=1, seconds=61)}, "--time=1442"),
        ({"gpus": 2}, "--gres=gpu:2"),
        ({"gpus": 4, "gpu_type": "a100_1g.5gb"}, "--gres=gpu:a100_1g.5gb:4"),
        (
            {"queue": "a,b", "account": "physics", "priority": -7},
            "--partition=a,b --account=physics --nice=7",
        ),
        ({"hosts": ("n1",)}, "--nodelist=n1"),
        ({"hosts": ("n1", "n2"), "nodes": 2}, "--nodelist=n1,n2"),
        ({"hosts": ("n1", "n2")}, "--exclude=/spool/excluded"),
        ({"size": 10, "max_running": 3}, "--array=0-9%3"),
        ({"restartable": True}, "--requeue --open-mode=append"),
        ({"options": {"cluster": "alpha"}}, "--clusters=alpha"),
        ({"native": ["--qos=high", "-C", "a&b", "--mail-type", "END"]}, "--qos=high -Ca&b --mail-type=END"),
        ({"native": ["--qos high", " -C a&b", "-p a --hold"]}, "--qos=high -Ca&b -pa --hold"),
        ({"gpus": 2, "native": ["--gres=nvme:10"]}, "--gres=nvme:10,gpu:2"),
        ({"folder": "/a%j"}, "--error=/a%%j/log"),
        ({"folder": "/a\\b"}, "--error=/dev/null"),
        ({"native": "--exclusive --nice -5"}, "--exclusive --nice=-5"),
    ],
)
def test_fields_become_flags(fields, expected):
    assert set(expected.split()) <= set(flags(**fields))


def test_what_is_not_asked_for_is_left_to_the_site():
    sent = {flag.partition("=")[0] for flag in flags(priority=0)[1:]}
    ours = "--parsable --job-name --chdir --output --error --open-mode --no-requeue"
    assert sent == set(ours.split())


@pytest.mark.parametrize(
    ("fields", "native", "dropped"),
    [
        ({"memory": 2**30}, "--mem-per-cpu=1G", "--mem="),
        ({"memory": 2**30}, "--mem-per-gpu=1G", "--mem="),
        ({"memory": 2**30, "options": {"memory_flag": "--mem-per-cpu"}}, "--mem=1G", "--mem-per-cpu="),
        ({"cpus": 2}, "--cpus-per-gpu=2", "--cpus-per-task="),
        ({"cpus": 2}, "--tres-per-task=cpu=4", "--cpus-per-task="),
        ({"gpus": 1}, "--gpus=2", "--gres="),
        ({"gpus": 1}, "-G2", "--gres="),
        ({"gpus": 1}, "--gres=nvme:1,gpu:2", "--gres=gpu"),
    ],
)
def test_a_native_flag_replaces_ours_for_the_same_thing(fields, native, dropped):
    sent = flags(native=[native], **fields)
    assert native in sent
    assert not [flag for flag in sent if flag.startswith(dropped)]


def test_a_value_with_spaces_stays_whole():
    assert native_flags(["--comment=a b", "--comment", "c d", "--comment 'e f'"]) == [
        f"--comment={value}" for value in ("a b", "c d", "e f")
    ]


def test_memory_is_shared_out_where_a_site_refuses_mem():
    sent = flags(memory=1000 * 2**20, cpus=3, options={"memory_flag": "--mem-per-cpu"})
    assert [flag for flag in sent if flag.startswith("--mem")] == ["--mem-per-cpu=334M"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"native": ["--job-name=x"]}, "use name"),
        ({"native": ["--qos high --wrap x"]}, "use command"),
        ({"native": ["-a1-3"]}, "a group of jobs"),
        ({"native": ["--dependency", "singleton"]}, "use after"),
        ({"native": ["script.sh"]}, "--flag=value"),
        ({"native": ["--qos=high", "script.sh"]}, "--flag=value"),
        ({"native": ["--exclusive", "--"]}, "--flag=value"),
        ({"native": {"qos": "high"}}, "a list of words"),
        ({"native": "--comment='open"}, "cannot be split"),
        ({"hosts": ("/etc/hosts",)}, "cannot name one node"),
        ({"gpus": 1, "gpu_type": "a:1,mps"}, "GPU type"),
        ({"hosts": ("n1", "n1"), "nodes": 2}, "add hosts"),
    ],
)
def test_what_cannot_be_expressed_is_refused(fields, words):
    with pytest.raises(SpecError, match=words):
        flags(**fields)


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "a,b"},
        {"cluster": "all"},
        {"cluster": 1},
        {"memory_flag": "mem"},
        {"accounting": "no"},
        {"sbatch_variables": "PROJECT"},
        {"sbatch_variables": ["A B"]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        Client("slurm", config={"backends": {"slurm": options}})


@given(st.lists(st.sampled_from(["--qos", "-C", "--", "-", "", "x", "--a=b"]) | st.text()) | st.text())
def test_no_native_word_can_be_taken_for_the_script(native):
    try:
        words = native_flags(native)
    except SpecError:
        return
    assert all(word.startswith("-") and word.strip("-") for word in words)


def test_a_few_parents_are_named_exactly():
    assert dependency(["7", "8_1", "8_5"]) == "afterany:7:8_1:8_5"


def test_many_parents_become_their_arrays_but_a_lone_task_stays_exact():
    assert dependency([*_ids.element_ids("8", 500), "9_3", "10"]) == "afterany:8:9_3:10"


def test_tasks_are_paired_only_where_the_indexes_agree():
    assert dependency(["8_0", "8_1"], 2, paired=True) == "aftercorr:8?afterany:8"
    assert dependency(["8_1", "8_0"], 2, paired=True) == "afterany:8_1:8_0"
    assert dependency(["8_0", "9_1"], 2, paired=True) == "afterany:8_0:9_1"
    assert dependency(["8_0", "8_1"], 2) == "afterany:8_0:8_1"


def test_more_parents_than_fit_an_argument_hold_the_batch_back():
    with pytest.raises(QueueFullError, match="20000 open parents"):
        dependency(map(str, range(10**7, 10**7 + 20_000)))
