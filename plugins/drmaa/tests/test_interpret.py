"""Native options, as a site's limits and policies see them. These need no scheduler."""

from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.drmaa.tests.helpers import TEMPLATES as GRID_ENGINE
from plugins.sge.tests.helpers import make_batch

from anybatch import Request, Resources
from anybatch_drmaa._interpret import interpret
from anybatch_drmaa._resources import join_options

SLURM = {
    "cpus": "--cpus-per-task={cpus}",
    "memory": "--mem={mb}",
    "time": "--time={hms}",
    "gpus": "--gres=gpu:{gpus}",
    "queue": "--partition={queue}",
}
GIB = 2**30


@pytest.mark.parametrize(
    ("templates", "native", "found"),
    [
        (GRID_ENGINE, "-m n -l arch=lx-amd64", {}),
        (GRID_ENGINE, "-l h_rt=48:00:00", {"time": timedelta(days=2)}),
        (GRID_ENGINE, ["-l", "h_rt=60,h_vmem=4G"], {"time": timedelta(minutes=1), "memory": 8 * GIB}),
        (GRID_ENGINE, "-pe mpi 16 -l h_vmem=1G", {"cpus": 16, "memory": 16 * GIB}),
        (GRID_ENGINE, "-pe smp 4- -l h_rt=INFINITY", {"cpus": None, "time": None}),
        (GRID_ENGINE, "-q a.q -q long.q", {"queue": "long.q"}),
        (SLURM, "--time 2-00:00:00 --mem=2048", {"time": timedelta(days=2), "memory": 2 * GIB}),
        (SLURM, "--mem=0 --time=90", {"memory": None, "time": None}),
        (SLURM, "--gres=gpu:a100:4 --time-min=00:01:00 --mem-bind=local", {"gpus": 4}),
    ],
)
def test_native_options_are_read_by_the_templates(templates, native, found):
    assert interpret(Request(Resources(cpus=2), native), templates) == found


@given(st.sampled_from([GRID_ENGINE, SLURM]), st.integers(1, 64), st.integers(1, 999), st.integers(1, 10**7))
def test_what_the_templates_write_is_read_back(templates, cpus, mib_each, seconds):
    asked = {"cpus": cpus, "memory": cpus * mib_each * 2**20, "time": timedelta(seconds=seconds)}
    native = join_options(make_batch(Path("/spool"), **asked), templates, [])
    assert interpret(Request(native=native), templates) == asked


@given(st.text("0123456789.:-KMGB=, ", max_size=30))
def test_no_value_hides_an_option(value):
    native = f"-l h_rt={value} -l h_vmem={value}"
    assert interpret(Request(native=native), GRID_ENGINE).keys() == {"time", "memory"}
