"""Learning the cluster's name and limits without the controller."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import UnavailableError
from anybatch.testing import ReplayShell
from anybatch_slurm import Slurm, _site

VERSION = {"argv": ["sbatch", "--version"], "stdout": "slurm-wlm 22.05.8\n"}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    return tmp_path / "slurm.conf"


def learn(**options):
    found = Slurm(ReplayShell([VERSION]), **options).capabilities()
    return found.site, found.max_array_size, found.version


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("", 1001),
        ("#MaxArraySize=5", 1001),
        ("maxarraysize = 50 # was MaxArraySize=5", 50),
        ("MaxArraySize=5\r\n\r\nMaxArraySize=7", 7),
        ("MaxArraySize=0", 1),
        ("MaxArraySize=100001", 5000),
        ('MaxArraySize="100001" MaxJobCount=500000', 100001),
        ("SchedulerParameters=defer,\\\nmax_array_tasks=20", 20),
    ],
)
def test_the_largest_array(path, text, size):
    path.write_text(f"\ufeffClusterName=Alpha\n{text}\n")
    assert learn() == ("alpha", size, "22.05.8")


@pytest.mark.parametrize(
    ("text", "version"), [("See the wiki\n", None), ("Hi\nslurm 26.05.5\nBye\n", "26.05.5")]
)
def test_a_wrappers_words_are_no_version(path, text, version):
    path.write_text("ClusterName=alpha\n")
    assert Slurm(ReplayShell([VERSION | {"stdout": text}])).capabilities().version == version


def test_includes_are_followed(path):
    path.write_text("ClusterName=alpha\ninclude %c.conf\n")
    path.with_name("alpha.conf").write_text(f"Include {path.with_name('limits')}\n")
    path.with_name("limits").write_text("MaxArraySize=9\n")
    assert learn(cluster="alpha")[:2] == ("alpha", 9)


def test_the_cache_of_a_configless_node_is_read(path, monkeypatch):
    monkeypatch.delenv("SLURM_CONF")
    monkeypatch.setattr(_site, "_CONF_FOLDERS", [path.parent / "etc", path.parent])
    path.write_text("ClusterName=cached\n")
    assert learn()[0] == "cached"


@pytest.mark.parametrize(
    ("text", "cluster", "prefix"),
    [
        (None, None, ()),
        ("ClusterName=alpha\nInclude missing", None, ()),
        ("ClusterName=alpha\nInclude slurm.conf", None, ()),
        ("ClusterName=alpha", "beta", ()),
        ("ClusterName=alpha", None, ("ssh", "localhost")),
    ],
)
def test_the_controller_is_asked_when_the_file_cannot_answer(path, text, cluster, prefix):
    if text:
        path.write_text(text)
    shell = ReplayShell([{"argv": ["scontrol"], "rc": None}], match="program")
    shell.prefix = prefix
    with pytest.raises(UnavailableError, match="scontrol"):
        Slurm(shell, cluster=cluster).capabilities()


@given(st.lists(st.sampled_from([b"Include ", b"MaxArraySize=", b"\\\n", b"\n", b"7"]) | st.binary()))
def test_any_file_gives_a_size(path, pieces):
    path.write_bytes(b"".join(pieces))
    assert _site.max_array_size(_site.read_conf()) >= 1


@pytest.mark.parametrize(
    ("text", "controller"),
    [
        ("SlurmctldHost=Head", "head:6817"),
        ("SlurmctldHost=head(10.0.0.1)\nSlurmctldHost=backup\nSlurmctldPort=7000-7003", "head:7000"),
        ("SlurmctldHost=head,backup", "head:6817"),
        ("ControlMachine=head\nBackupController=backup", "head:6817"),
        ("SlurmctldHost=localhost(10.0.0.1)", "10.0.0.1:6817"),
        ("SlurmctldHost[0] = head\nSlurmctldHost[1] = backup\nSlurmctldPort = 7000", "head:7000"),
    ],
)
def test_the_primary_controller_tells_namesakes_apart(path, text, controller):
    path.write_text(f"ClusterName=cluster\n{text}\n")
    assert Slurm(ReplayShell([VERSION])).capabilities().controller == controller
