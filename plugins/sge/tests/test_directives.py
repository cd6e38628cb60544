"""What `#$` lines mean. tests/dialects/test_qsub.py compares that with a real qsub."""

from datetime import timedelta
from functools import partial

import pytest
from plugins.sge.tests.helpers import answering, make_batch
from tests.dialects import helpers
from tests.dialects.helpers import GIB, at_home, elsewhere

from anybatch import SpecError

read = partial(helpers.read, "#$")
read_text = partial(helpers.read_text, "#$")


@pytest.mark.parametrize(
    ("lines", "fields", "native"),
    [
        ("-N a | -N 'b c'#d", {"name": "b c"}, ""),
        ("-l h_rt=90", {"time": timedelta(seconds=90)}, ""),
        ("-l h_rt=9,arch=x | -l h_rt=1::30", {"time": timedelta(seconds=3630)}, "-l arch=x"),
        ("-q a.q | -q b.q -P p -p -5", {"queue": "a.q,b.q", "account": "p", "priority": -5}, ""),
        ("-pe smp 4 -l h_vmem=2G", {"cpus": 4}, "-pe smp 4 -l h_vmem=2G"),
        ("-soft -l h_rt=5 | -l big", {}, "-soft -l h_rt=5 -hard -l big"),
        ("-v A=1,SET,UNSET -V", {"env": {"A": "1", "SET": "yes", "UNSET": ""}, "inherit_env": True}, ""),
        ("-wd /x | -cwd", {"cwd": "/submit"}, ""),
        ("-wd ~/$USER", {"cwd": "/home/ada/ada"}, ""),
        (
            "-o {$JOB_NAME}.$TASK_ID.$X -e e -j y",
            {"stdout": "{{{name}}}.{index}.$X", "join_output": True},
            "",
        ),
        ("-e logs/ -t 1-2", {"stderr": "logs/{name}.e{array_id}.{index}"}, ""),
        ("-binding pe linear:2 -m e", {}, "-binding pe linear:2 -m e"),
    ],
)
def test_on_grid_engine(lines, fields, native):
    assert at_home(read(lines)) == (fields, native)


@pytest.mark.parametrize(
    ("lines", "meaning"),
    [
        ("-pe smp 4 | -l mem_free=1G,h_vmem=2G", {"cpus": 4, "memory": 8 * GIB}),
        ("-pe mpi 4-8 | -l h_vmem=2g", {"ranks": 4, "memory": 2 * 10**9}),
        ("-l gpu=2 -A lab -m n | -soft -q fast.q", {"gpus": 2, "account": "lab"}),
        ("-pe smp 2 | -l gpu=1", [3]),
        ("-pe ours 2 | -l h_rt=5 | -l big | -q a.q@node1 | -m e", [2, 4, 5, 6]),
    ],
)
def test_elsewhere(lines, meaning):
    assert elsewhere(read(lines)) == meaning


def test_flags_and_the_sites_names_count():
    lines = "-pe ours 2 | -l ram=1G"
    reading = read(lines, {"memory_resource": "ram"}, overrides={"cpus": 3})
    assert elsewhere(reading) == {"memory": 3 * GIB}
    assert at_home(reading) == ({}, "-l ram=1G")


def test_a_native_environment_needs_none_of_ours(tmp_path):
    batch = make_batch(tmp_path, ranks=4, native=["-pe", "mpi", "4"])
    assert answering().preview(batch).count("-pe") == 1


def test_an_array_and_its_defaults():
    reading = read("-t 2-9:3 -tc 2")
    assert (reading.indices, reading.max_running, reading.variables["SGE_TASK_LAST"]) == ([2, 5, 8], 2, "9")
    assert reading.defaults == {
        "name": "job.sh",
        "cwd": "/home/ada",
        "inherit_env": False,
        "stdout": "{name}.o{array_id}.{index}",
        "stderr": "{name}.e{array_id}.{index}",
    }


def test_parents_may_end_in_any_way():
    after = read("-hold_jid 12,align*").directives[0].after
    assert [(each.target, each.is_name, each.must_succeed) for each in after] == [
        ("12", False, False),
        ("align*", True, False),
    ]


@pytest.mark.parametrize(
    ("text", "interpreter"),
    [
        ("#$ -N a\n", ["bash", "-l"]),
        ("#!/bin/bash -e\n#$ -N a\n", ["/bin/bash", "-e", "-l"]),
        ("#!/bin/bash\n#$ -V\n", []),
        ("#!/usr/bin/env python3\n#$ -N a\n", []),
        ("#!/bin/bash\n#$ -S /bin/csh\n", ["/bin/csh"]),
    ],
)
def test_the_shell(text, interpreter):
    assert read_text(text).interpreter == interpreter


def test_the_whole_file_is_read_but_no_indented_line():
    assert at_home(read_text("set -e\n#$ -N a\n #$ -N b\nwork\n#$-P p\n")) == (
        {"name": "a", "account": "p"},
        "",
    )


@pytest.mark.parametrize("text", ["#$Id: x $\n#$program -v\n", "cat >job <<'END'\n#$ -N inner\nEND\n"])
def test_other_scripts_are_not_ours(text):
    assert read_text(text) is None


@pytest.mark.parametrize(
    "line",
    [
        "-Nx",
        "-N",
        "-N a b",
        "-l h_rt=1:30",
        "-t 0-3",
        "-t 1,3",
        "-j maybe",
        "-b y",
        "-o node1:out",
        "-pe smp x",
    ],
)
def test_refused_by_line(line):
    with pytest.raises(SpecError, match=r"^line 3: "):
        read(f"-cwd | {line}")
