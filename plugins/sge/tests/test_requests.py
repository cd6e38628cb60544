"""From resources to qsub options, at sites that are set up in different ways."""

import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.sge.tests.helpers import make_batch

from anybatch import Client, ConfigError, SpecError
from anybatch.testing import ReplayShell
from anybatch_sge import GridEngine

STOCK = Path(__file__).with_name("data").joinpath("qconf-sc.txt").read_text()
MIB, GIB = 1024**2, 1024**3


def site(consumables=None, environments=None, **options):
    """The recorded site, with these resources made consumable and these allocation rules."""
    table = STOCK + "".join(
        f"{name} {name} INT <= YES {how} 0 0\n" for name, how in (consumables or {}).items()
    )
    environments = environments or {"smp": "$pe_slots"}
    rows = [
        {"argv": ["qconf", "-sc"], "stdout": table},
        {"argv": ["qconf", "-spl"], "stdout": "\n".join([*environments, ""])},
        *({"argv": ["qconf", "-sp", n], "stdout": f"allocation_rule {r}\n"} for n, r in environments.items()),
    ]
    return GridEngine(ReplayShell(rows, match="argv"), **options)


def options(sge, **request):
    return sge.preview(make_batch(Path("/spool"), **request)).partition(" -o log")[2].strip()


def test_a_plain_job_needs_no_look_up():
    assert options(GridEngine(ReplayShell([])), cpus=1, queue="all.q") == "-q all.q -w e"


@pytest.mark.parametrize(
    ("sge", "expected"),
    [
        (site(), "h_vmem=2048M -w e"),
        (site({"m_mem_free": "YES"}), "m_mem_free=2048M -w e"),
        (site({"m_mem_free": "JOB"}), "m_mem_free=8192M -w e"),
        (site({"m_mem_free": "HOST"}), "m_mem_free=8192M -w e"),
        (site(memory_resource="h_data", verify=False), "h_data=2048M"),
        (site(memory_resource="mf"), "mem_free=8192M"),
    ],
)
def test_memory_goes_to_the_sites_resource(sge, expected):
    assert options(sge, cpus=4, memory=8 * GIB) == f"-pe smp 4 -l {expected}"


@given(st.integers(MIB, 1024**5), st.integers(1, 256))
def test_the_slots_shares_cover_the_memory_with_little_to_spare(memory, cpus):
    share = int(re.search("h_vmem=([0-9]+)M", options(site(), cpus=cpus, memory=memory))[1]) * MIB
    assert memory <= share * cpus < memory + cpus * MIB


def test_gpus_disk_and_hosts():
    sge = site({"ngpus": "JOB", "gpu_model": "NO", "tmpfree": "JOB"}, gpu_resource="ngpus")
    found = options(sge, cpus=3, gpus=10, gpu_type="a100", disk=GIB, hosts=("a", "b.example"))
    assert found == "-pe smp 3 -l 'tmpfree=1024M,ngpus=10,gpu_model=a100,hostname=a|b.example' -w e"


def test_nodes_take_the_environment_with_that_many_slots_on_each():
    sge = site(environments={"smp": "$pe_slots", "fill": "$fill_up", "mpi8": "8", "mpi4": "4"})
    assert options(sge, nodes=3, cpus=4, memory=4 * GIB) == "-pe mpi4 12 -l h_vmem=1024M -w e"


def test_the_option_settles_a_choice_of_environments():
    sge = site(environments={"smp": "$pe_slots", "omp": "$pe_slots"}, parallel_environments=["omp", "smp"])
    assert options(sge, cpus=2) == "-pe omp 2 -w e"


@pytest.mark.parametrize(
    ("sge", "request_", "words"),
    [
        (site({"mem": "YES", "m_mem_free": "YES"}), {"memory": GIB}, "m_mem_free and mem.*memory_resource"),
        (site(environments={"a": "$pe_slots", "b": "$pe_slots"}), {"cpus": 2}, "parallel_environments"),
        (site(environments={"fill": "$fill_up"}), {"cpus": 2}, r"allocation_rule \$pe_slots"),
        (site(), {"nodes": 2, "cpus": 4}, "allocation_rule 4"),
        (site({"mem": "JOB"}, {"one": "1"}), {"nodes": 2, "memory": GIB}, "first node only"),
        (site(), {"disk": GIB}, "disk_resource"),
        (site(), {"gpus": 1, "gpu_type": "a100"}, "gpu_type_resource"),
        (site(), {"gpus": 1, "cpus": 3}, "cannot be split"),
        (site(), {"hosts": ("a,h_rt=9",)}, "not a name"),
        (site(), {"queue": "-sync"}, "not a name"),
        (site(), {"native": {"l": "x"}}, "list of words"),
        (site(), {"native": "script.sh"}, "must start with"),
        (site(), {"native": "-ac 'a"}, "cannot be split"),
        (site(), {"native": ["-N other"]}, "may not hold -N"),
    ],
)
def test_what_cannot_be_expressed_is_refused(sge, request_, words):
    with pytest.raises(SpecError, match=words):
        options(sge, **request_)


@pytest.mark.parametrize("native", ["-ac 'a=b c' -m n", ["-ac", "a=b c", "-m n"]])
def test_native_options_come_last(native):
    assert shlex.split(options(site(), native=native)) == ["-w", "e", "-ac", "a=b c", "-m", "n"]


@pytest.mark.parametrize(
    "bad",
    [
        {"memory_resource": 4},
        {"parallel_environments": "smp"},
        {"parallel_environments": []},
        {"verify": "no"},
    ],
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        Client("sge", config={"backends": {"sge": bad}})


@pytest.mark.parametrize("bad", [{"memory_resource": "nosuch"}, {"parallel_environments": ["nosuch"]}])
def test_an_option_that_names_what_the_site_lacks_is_named(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        options(site(**bad), cpus=2, memory=GIB)
