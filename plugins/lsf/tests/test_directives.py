"""What `#BSUB` lines mean, and what `bsub` then gets."""

from datetime import timedelta
from functools import partial

import pytest
from plugins.lsf.tests.helpers import VOLCLAVA
from tests.dialects import helpers
from tests.dialects.helpers import GIB, MIB, at_home, elsewhere

from anybatch import SpecError
from anybatch_lsf._submit import native

read = partial(helpers.read, "#BSUB")
read_text = partial(helpers.read_text, "#BSUB")


@pytest.mark.parametrize(
    ("lines", "fields", "words"),
    [
        ("-W30 -q a # a comment | -W 9 -qb", {"time": timedelta(minutes=30), "queue": "b"}, ""),
        ("-W 1:30 -P lab -G us", {"time": timedelta(minutes=90), "account": "lab"}, "-G us"),
        ("-n2", {"ranks": 2}, ""),
        (
            '-n 8 -M900 | -R"select[mem>900] rusage[mem=900] span[ptile=4]"',
            {"nodes": 2, "cpus": 4, "ranks_per_node": 4},
            "-M 900 -R select[mem>900] -R rusage[mem=900]",
        ),
        ("-n 6 -R span[ptile=4]", {}, "-n 6 -R span[ptile=4]"),
        ("-R 'rusage[mem=1:duration=5]' -R 'a || b'", {}, "-R rusage[mem=1:duration=5] -R a || b"),
        ("-oo {%J}.%I -eo logs/", {"stdout": "{{{array_id}}}.{index}", "stderr": "logs/{array_id}.err"}, ""),
        (
            "-env 'SET, A=1' -rn",
            {"inherit_env": False, "env": {"SET": "yes", "A": "1"}, "restartable": False},
            "",
        ),
        ("-m 'a b' -cwd sub", {"hosts": ["a", "b"], "cwd": "sub"}, ""),
        ("-w 'exit(3) || done(4)'", {}, "-w exit(3) || done(4)"),
    ],
)
def test_on_lsf(lines, fields, words):
    assert at_home(read(lines)) == (fields, words)


FOUR = {"nodes": 1, "cpus": 4, "ranks_per_node": 4}


@pytest.mark.parametrize(
    ("lines", "options", "meaning"),
    [
        ("-n 4 -R 'span[hosts=1] rusage[mem=900]' -M 900", {}, FOUR | {"memory": 900 * MIB}),
        ("-n 4 -R 'span[hosts=1] rusage[mem=2GB]'", {"reserve_per_slot": True}, FOUR | {"memory": 8 * GIB}),
        ("-n 4 -R span[hosts=1] -gpu num=1/task:gmodel=a1", {}, FOUR | {"gpus": 4, "gpu_type": "a1"}),
        ("-M 3", {"memory_unit": "GB"}, {"memory": 3 * GIB}),
        ("-R rusage[cards=2,tmp=5]", {"gpu_resource": "cards"}, {"gpus": 2, "disk": 5 * MIB}),
        ("-M 3", {}, [2]),
        ("-n 4 | -gpu num=1 | -x | -R select[avx]", {}, [3, 4, 5]),
    ],
)
def test_elsewhere(lines, options, meaning):
    assert elsewhere(read(lines, options)) == meaning


def test_an_array():
    reading = read("-J 'fit[1-7:3,9]%2' -o out")
    assert (reading.indices, reading.max_running, reading.appends) == ([1, 4, 7, 9], 2, True)
    assert at_home(reading)[0]["name"] == "fit"
    assert reading.defaults["join_output"]
    assert not read("-oo out").appends


def test_the_whole_file_is_read():
    reading = read_text("# BSUB -J a \\\n -P b\n##BSUB -J c\n#BSUB is a comment\nwork\n#BSUB -q d\n")
    assert at_home(reading) == ({"name": "a", "account": "b", "queue": "d"}, "")


def test_parents():
    after = read("""-w 'done(4) && ended("fit*") && 5'""").directives[0].after
    assert [(each.target, each.is_name, each.must_succeed) for each in after] == [
        ("4", False, True),
        ("fit*", True, False),
        ("5", False, True),
    ]


def test_a_native_condition_joins_ours():
    words = native.combine({"-w": "ended(1)"}, ["-w", "exit(2)||done(3)"], VOLCLAVA)
    assert words == ["-w", "(ended(1))&&(exit(2)||done(3))"]


@pytest.mark.parametrize(
    "line", ["-W 1:00:00", "-n x", "-J a[0-3]", "-J a b", "-Is", "-q", "-cwd %J", "-eo e"]
)
def test_refused_by_line(line):
    with pytest.raises(SpecError, match=r"^line 3: "):
        read(f"-o out | {line}")
