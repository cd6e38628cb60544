"""Which limits a cluster's settings make sbatch pass on."""

import pytest

from anybatch_slurm import _inheritance

ALL = set(_inheritance._LIMITS)


@pytest.mark.parametrize(
    ("limits", "exceptions", "passed"),
    [
        (None, None, ALL),
        ("ALL", "(null)", ALL),
        ("NONE", None, set()),
        ("stack,CORE", None, {"STACK", "CORE"}),
        (None, "MEMLOCK,CPU", ALL - {"MEMLOCK", "CPU"}),
        ("(null)", "ALL", set()),
    ],
)
def test_passed_limits(limits, exceptions, passed):
    given = {"propagateresourcelimits": limits, "propagateresourcelimitsexcept": exceptions}
    settings = {key: value for key, value in given.items() if value}
    assert set(_inheritance.describe(settings, remote=False).passes_limits) == passed
