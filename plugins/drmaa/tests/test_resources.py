"""The templates for resources. These need no scheduler."""

import contextlib
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.drmaa.tests.helpers import TEMPLATES
from plugins.sge.tests.helpers import make_batch

from anybatch import ConfigError, SpecError
from anybatch_drmaa._resources import check_templates, join_options


def specification(templates=TEMPLATES, **request):
    return join_options(make_batch(Path("/spool"), **request), templates, ["-first"])


def test_templates_are_filled_and_native_comes_last():
    found = specification(cpus=3, memory=1 << 30, time=timedelta(minutes=2), queue="a.q", native=["-m", "n"])
    assert found == "-first -pe smp 3 -l h_vmem=342M -l h_rt=120 -q a.q -m n"


def test_units_round_up():
    templates = {"memory": "{bytes} {kb} {mb} {gb}", "nodes": "{total_cpus}", "time": "{minutes} {hms}"}
    found = specification(templates, memory=(1 << 20) + 1, nodes=2, time=timedelta(days=1, seconds=61))
    assert found == "-first 1048577 1025 2 1 2 1442 24:01:01"


def test_a_share_of_a_gpu_is_exact_or_refused():
    templates = {"cpus": "{cpus}", "gpus": "{gpus_per_cpu}"}
    assert specification(templates, cpus=4, gpus=1) == "-first 4 0.25"
    assert specification(templates, cpus=1, gpus=10) == "-first 1 10"
    with pytest.raises(SpecError, match="1 cannot be split over 3"):
        specification(templates, cpus=3, gpus=1)


def test_one_cpu_needs_no_template():
    assert specification({}, cpus=1) == "-first"


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"gpus": 1}, "cannot express gpus"),
        ({"queue": "a -P other"}, "cannot go through"),
        ({"account": "-h"}, "cannot go through"),
        ({"native": {"a": 1}}, "a string or a list"),
        ({"native": "x" * 2000}, "at most 1023"),
        ({"native": "a\nb"}, "one line"),
    ],
)
def test_what_cannot_be_expressed_is_refused(request_, words):
    with pytest.raises(SpecError, match=words):
        specification(**request_)


@given(
    st.text("{}:!.[]0 cpusmb") | st.text() | st.sampled_from(list(TEMPLATES.values())), st.text(max_size=3)
)
def test_any_template_is_refused_or_can_be_filled(start, end):
    with contextlib.suppress(ConfigError, SpecError):
        templates = {"memory": start + end}
        check_templates(templates)
        assert specification(templates, memory=1 << 30) != specification(templates, memory=1 << 40)
