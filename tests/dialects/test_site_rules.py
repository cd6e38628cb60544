"""What `#$`, `#PBS` and `#BSUB` lines pass on is held to the rules for native words, and to `[limits]`."""

import contextlib

import pytest
from tests.dialects.helpers import read

from anybatch import SpecError
from anybatch_lsf._submit import native as lsf
from anybatch_pbs._submit import native as pbs
from anybatch_sge import _submit as sge

RELIED_ON = {
    "#$": sorted(sge._RESERVED),
    "#PBS": list(pbs._FORBIDDEN),
    "#BSUB": " ".join(lsf._FORBIDDEN_BY_REASON.values()).split(),
}


@pytest.mark.parametrize("marker", RELIED_ON)
def test_a_flag_that_anybatch_relies_on_is_never_passed_on(marker):
    passed_on = set()
    for flag in RELIED_ON[marker]:
        for value in ["=true"] if " " in flag else ["", " 1", " y"]:
            with contextlib.suppress(SpecError):
                reading = read(marker, f"-q a | {flag}{value}")
                passed_on |= {flag for directive in reading.directives if directive.native}
    assert not passed_on


@pytest.mark.parametrize(
    ("marker", "line", "most"),
    [
        ("#$", "-pe smp 2-8", {"cpus": 8}),
        ("#$", "-pe mpi 2-", {"ranks": None}),
        ("#$", "-pe unknown 64", {"ranks": 64}),
        ("#$", "-l h_rt=INFINITY", {"time": None}),
        ("#$", "-l h_vmem=infinity", {"memory": None}),
        ("#$", "-pe smp 2 -l gpu=4", {"cpus": 2, "gpus": 4}),
        ("#BSUB", "-n 2,64", {"ranks": 64}),
    ],
)
def test_limits_see_the_most_that_a_line_may_get(marker, line, most):
    assert {
        name: value for each in read(marker, line).directives for name, value in each.most.items()
    } == most
