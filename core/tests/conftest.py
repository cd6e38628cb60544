import pytest
from core.tests.sim import simulated

from anybatch._spool import render


@pytest.fixture
def vmstat(tmp_path_factory, monkeypatch):
    """A stand-in for /proc/vmstat, so that tests choose when the kernel has killed for memory."""
    path = tmp_path_factory.mktemp("proc") / "vmstat"
    path.write_text("pgfault 12\noom_kill 7\nnuma_hit 3\n")
    monkeypatch.setattr(render, "VMSTAT", str(path))
    monkeypatch.setattr(render, "CGROUP_LIST", str(path.with_name("cgroup")))
    monkeypatch.setattr(render, "CGROUP_ROOT", str(path.with_name("cgroups")))
    return path


@pytest.fixture
def sim(tmp_path, monkeypatch, vmstat):
    monkeypatch.chdir(tmp_path)
    with simulated() as scheduler:
        yield scheduler


@pytest.fixture
def client(sim):
    return sim.client()
