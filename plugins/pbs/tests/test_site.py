"""Telling the dialects apart, what each declares, and the options."""

import contextlib

import pytest
from plugins.pbs.tests.helpers import replaying, row

from anybatch import (
    Client,
    ConfigError,
    JobSpec,
    UnavailableError,
)
from anybatch.testing import ReplayShell
from anybatch_pbs import PBS


def test_capabilities():
    pro = replaying("openpbs/version:7")[0].capabilities()
    assert (pro.site, pro.version, pro.index_variable) == ("pbs01", "PBS 23.06.06", "PBS_ARRAY_INDEX")
    assert not {"gpu_type", "disk"} & pro.resources
    torque = replaying("torque/version:2")[0].capabilities()
    assert (torque.site, torque.version, torque.index_variable) == ("torque01", "Torque 6.1.3", "PBS_ARRAYID")
    assert (pro.max_array_size, torque.max_array_size) == (10_000, 300)
    assert pro.enforces == torque.enforces == {"time"}
    small = row("openpbs/version:7")["stdout"].replace("size = 10000", "size = 50")
    small = small.replace("job_history_enable = True", "job_history_enable = False")
    backend, _ = replaying(row("openpbs/version:7", stdout=small), dialect="openpbs", disk_resource="d")
    found = backend.capabilities()
    assert (found.max_array_size, "disk" in found.resources, found.enforces) == (50, True, set())
    with pytest.raises(UnavailableError):
        replaying("openpbs/server_down:6")[0].capabilities()


@pytest.mark.parametrize(
    "names", [("openpbs/version:0", "openpbs/version:7"), ("torque/version:0", "torque/version:2")]
)
def test_capabilities_are_true_behind_a_banner_and_missing_after_a_cut(names):
    rows = list(map(row, names))
    truth = PBS(ReplayShell(rows)).capabilities()
    banner = "Server: login1\n"
    noisy = [each | {"stdout": banner + each["stdout"] + banner} for each in rows]
    assert PBS(ReplayShell(noisy)).capabilities() == truth
    for which, whole in enumerate(rows):
        for end in range(len(whole["stdout"])):
            cut = [*rows[:which], whole | {"stdout": whole["stdout"][:end]}, *rows[which + 1 :]]
            with contextlib.suppress(UnavailableError):
                assert PBS(ReplayShell(cut)).capabilities() == truth


@pytest.mark.parametrize(
    ("version", "throttle"),
    [
        ("PBSPro_12.2.1.140292", False),
        ("20.0.1", False),
        ("2020.1.4", False),
        ("22.05.11", True),
        ("2022.1.1.20220926110806", True),
        ("latest", True),
    ],
)
def test_only_newer_servers_throttle(version, throttle):
    rows = [row("openpbs/version:0", stdout=f"pbs_version = {version}\n"), row("openpbs/version:7")]
    assert PBS(ReplayShell(rows)).capabilities().throttle is throttle


@pytest.mark.parametrize(
    ("answer", "present"),
    [
        ({"stdout": "pbs_version = 23.06.06\n"}, True),
        ({"stderr": "Version: 6.1.3\n"}, True),
        ({"rc": 1, "stdout": "OGS/GE 2011.11p1\nusage: qstat [options]\n"}, False),
    ],
)
def test_detect_asks_only_for_the_version(answer, present):
    shell = ReplayShell([{"argv": ["qstat", "--version"], **answer}, {"argv": ["qsub"]}])
    assert PBS(shell).detect() is present
    assert len(shell.calls) == 1
    assert not PBS(ReplayShell()).detect()


@pytest.mark.parametrize(
    "option", [{"gpu_resource": "a:b"}, {"job_wide_resources": "yes"}, {"account_flag": "-N"}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ConfigError, match=rf"\[backends.pbs\] {next(iter(option))} must"):
        Client("pbs", config={"backends": {"pbs": option}}).submit(JobSpec("true"))
