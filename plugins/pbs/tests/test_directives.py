"""What `#PBS` lines mean, and what `qsub` then gets."""

from datetime import timedelta
from functools import partial

import pytest
from plugins.pbs.tests.helpers import batch, replaying
from tests.dialects import helpers
from tests.dialects.helpers import GIB, at_home, elsewhere

from anybatch import SpecError

read = partial(helpers.read, "#PBS")
read_text = partial(helpers.read_text, "#PBS")


@pytest.mark.parametrize(
    ("lines", "fields", "native"),
    [
        ('-N a | -Nb -q "dev" # a comment', {"name": "b", "queue": "dev"}, ""),
        ("-lwalltime=90,debug=true", {"time": timedelta(seconds=90)}, "-l debug=true"),
        ("-l walltime=10:00", {"time": timedelta(minutes=10)}, ""),
        ("-l walltime=1:02:00:00", {"time": timedelta(hours=26)}, ""),
        ("-l ncpus=4,mem=1gw", {"cpus": 4, "memory": 8 * GIB}, ""),
        (
            "-v \"A='1,2',SET\" -Vrn",
            {"env": {"A": "1,2", "SET": "yes"}, "inherit_env": True, "restartable": False},
            "",
        ),
        ("-o o.^array_index^ -J 1-3", {"stdout": "/submit/o.{index}"}, ""),
        ("-o login1:${PBS_JOBNAME}.log -t 1-3", {"stdout": "/home/ada/{name}.log-{index}"}, ""),
        ("-o o -e /logs/ -j eo", {"stdout": "/logs/{job_id}.ER", "join_output": True}, ""),
        ("-W depend=before:1,on:2,umask=22", {}, "-W depend=before:1,on:2 -W umask=22"),
    ],
)
def test_on_pbs(lines, fields, native):
    assert at_home(read(lines)) == (fields, native)


@pytest.mark.parametrize(
    ("dialect", "lines", "sent"),
    [
        (
            "openpbs",
            "-l select=1:ncpus=4:mem=1GB:ompthreads=1",
            "-l select=1:ncpus=4:mem=1024mb:ompthreads=1",
        ),
        ("openpbs", "-l select=3:ncpus=2:mpiprocs=2", "-l select=3:ncpus=2:mpiprocs=2"),
        ("openpbs", "-l select=2:rack=a,place=pack", "-l select=2:rack=a -l place=scatter -l place=pack"),
        ("openpbs", "-l select=1:ncpus=2+4:ncpus=8", "-l select=1:ncpus=2+4:ncpus=8"),
        ("torque", "-l nodes=2:ppn=4:big,mem=2gb", "-l nodes=2:ppn=4:big -l mem=2048mb"),
        ("torque", "-l procs=6,pmem=1gb", "-l procs=6 -l pmem=1gb"),
    ],
)
def test_qsub_gets_the_same_request(dialect, lines, sent):
    fields, native = at_home(read(lines))
    command = replaying(dialect=dialect)[0].preview(batch(**fields, native=native))
    assert command.endswith(f" -r n {sent}")


@pytest.mark.parametrize(
    ("lines", "meaning"),
    [
        (
            "-l select=2:ncpus=8:mpiprocs=4:mem=4gb:ngpus=1 | -l place=scatter",
            {"nodes": 2, "cpus": 8, "ranks_per_node": 4, "memory": 4 * GIB, "gpus": 1},
        ),
        ("-l nodes=2:ppn=4,pmem=1gb", {"nodes": 2, "cpus": 4, "ranks_per_node": 4, "memory": 4 * GIB}),
        ("-l nodes=2,mem=6gb | -P lab", {"nodes": 2, "memory": 3 * GIB, "account": "lab"}),
        ("-l procs=4,mem=8gb", {"ranks": 4, "memory": 2 * GIB}),
        ("-l select=1:rack=a | -l place=excl | -N a | -m e", [2, 3, 5]),
        ("-l select=1+2:ncpus=4", [2]),
    ],
)
def test_elsewhere(lines, meaning):
    assert elsewhere(read(lines, is_own=False)) == meaning


def test_the_sites_names_count():
    reading = read("-l ncpus=2,jobfs=1gb -P lab", {"disk_resource": "jobfs", "account_flag": "-P"})
    assert at_home(reading) == ({"cpus": 2, "disk": GIB, "account": "lab"}, "")


@pytest.mark.parametrize(
    ("lines", "indices", "throttle", "stdout"),
    [
        ("-J 0-8:4%2", [0, 4, 8], 2, "{submit_dir}/{name}.o{array_id}.{index}"),
        ("-t 1,5-6", [1, 5, 6], None, "{submit_dir}/{name}.o{array_id}-{index}"),
        ("-k oe -o unused", None, None, "/home/ada/{name}.o{array_id}"),
    ],
)
def test_arrays_and_default_files(lines, indices, throttle, stdout):
    reading = read(lines)
    assert (reading.indices, reading.max_running, reading.defaults["stdout"]) == (indices, throttle, stdout)
    assert reading.defaults["cwd"] == "/home/ada"


def test_directives_stop_at_the_first_command():
    reading = read_text(": no command\n  #PBS -N a \\\n -q b\nwork\n#PBS -N c 'd\n")
    assert at_home(reading) == ({"name": "a", "queue": "b"}, "")
    assert [each.line for each in reading.directives if each.ignored] == [5]


def test_the_shell_runs_a_script_that_names_none():
    assert read_text("#PBS -S /bin/ksh\n").interpreter == ["/bin/ksh"]
    assert read_text("#PBS -S /bin/ksh\n", is_own=False).interpreter == ["/bin/ksh", "-l"]
    assert read_text("#!/usr/bin/perl\n#PBS -S /bin/ksh\n", is_own=False).interpreter == []


def test_parents():
    after = read("-W depend=afterok:1.s:2.s,afterany:3").directives[0].after
    assert [(each.target, each.must_succeed) for each in after] == [
        ("1.s", True),
        ("2.s", True),
        ("3", False),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "-N a b",
        "-Y",
        "-l walltime=2",
        "-l mem=4 gb",
        "-l select=<N>",
        "-I",
        "-v UNSET",
        "-o $X/log",
        "-J 3-1",
    ],
)
def test_refused_by_line(line):
    with pytest.raises(SpecError, match=r"^line 3: "):
        read(f"-l walltime=1 | {line}")
