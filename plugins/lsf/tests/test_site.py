"""Telling the dialects apart, and what each declares."""

import re
import subprocess

import pytest
from plugins.lsf.tests.helpers import commands, last, reply, said

from anybatch import Client, ConfigError, JobSpec, Shell, UnavailableError
from anybatch.testing import ReplayShell
from anybatch_lsf import LSF
from anybatch_lsf._site import READ_CONF, parse_lsid, parse_settings

LSID = last("version", "lsid")


def survey(banner=None, conf="", params="", **options):
    lsid = LSID | {"stdout": LSID["stdout"].replace("volclava project 2.2", banner)} if banner else LSID
    bparams = last("version", "bparams")
    bparams["stdout"] += params
    shell = ReplayShell([lsid, bparams, said("sh", conf, rc=int(not conf))], match="program")
    return LSF(shell, **options).capabilities(), shell


def test_volclava():
    found, _ = survey(conf="LSB_JOB_MEMLIMIT=y\nLSB_GPU_NEW_SYNTAX=Y\n")
    assert (found.version, found.site, found.max_array_size) == ("Volclava 2.2", "volclava", 1000)
    assert (found.enforces, found.controls) == ({"memory"}, {"hold", "release", "signal"})
    assert not {"gpus", "gpu_type", "priority"} & found.resources


@pytest.mark.parametrize(
    ("banner", "version", "bparams"),
    [
        ("IBM Spectrum LSF Standard 10.1.0.13", "IBM LSF 10.1.0.13", "bparams -a"),
        ("LSF 10.1.0", "IBM LSF 10.1.0", "bparams -a"),
        ("IBM Platform LSF Standard 9.1.3.0", "IBM LSF 9.1.3.0", "bparams -a"),
        ("openlava project 4.0", "OpenLava 4.0", "bparams -l"),
    ],
)
def test_the_banner_names_the_dialect(banner, version, bparams):
    found, shell = survey(banner)
    assert (found.version, commands(shell)[1]) == (version, bparams)


@pytest.mark.parametrize("place", [r"Welcome to LSF 10.1\n\g<0>", r"\g<0>We move to LSF 10.1 soon\n"])
def test_a_login_banner_does_not_name_the_dialect(place):
    lsid = LSID | {"stdout": re.sub("(?s).+", place, LSID["stdout"])}
    assert parse_lsid(reply(lsid)).product == "Volclava 2.2"


def test_settings_that_are_cut_inside_a_line_are_no_answer():
    with pytest.raises(UnavailableError):
        survey(conf="LSF_UNIT_FOR_LIMITS=")
    with pytest.raises(UnavailableError):
        survey(params="MAX_USER_PRIORITY = 10")


def test_an_unknown_product_is_not_taken_for_ibms():
    with pytest.raises(ConfigError, match="lsid names neither"):
        survey("Another Batch System 3.0")


def test_the_sites_settings_decide_what_is_declared():
    conf, params = 'LSB_GPU_NEW_SYNTAX=extend\nLSB_RESOURCE_ENFORCE="cpu memory"\n', "MAX_USER_PRIORITY = 9\n"
    found, _ = survey("LSF 10.1.0.13", conf, params + "\tMAX_JOB_ARRAY_SIZE = 50000\n")
    assert {"gpus", "gpu_type", "priority"} <= found.resources
    assert (found.enforces, found.max_array_size) == ({"time", "memory"}, 50000)
    assert "priority" in found.controls


def test_lsf_conf_as_people_save_it(tmp_path):
    lines = [
        "\ufeffLSB_JOB_MEMLIMIT=y",
        "LSF_UNIT_FOR_LIMITS=MB",
        "",
        ' LSF_UNIT_FOR_LIMITS = "GB"  # since May',
        "#LSF_UNIT_FOR_LIMITS=TB",
        "LSF_LICENSE_KEY=secret",
    ]
    (tmp_path / "lsf.conf").write_bytes("\r\n".join(lines).encode())
    text = Shell().run(READ_CONF, env={"LSF_ENVDIR": str(tmp_path)}).stdout
    assert parse_settings(text) == {"LSB_JOB_MEMLIMIT": "y", "LSF_UNIT_FOR_LIMITS": "GB"}
    assert Shell().run(READ_CONF, env={"LSF_ENVDIR": str(tmp_path / "no")}, check=False).returncode == 2


def test_each_host_is_named_once():
    command, hosts = survey()[0].hosts_command, {"LSB_MCPU_HOSTS": "node1 4 node2 12 "}
    assert subprocess.check_output(["/bin/bash", "-c", command], env=hosts) == b"node1\nnode2\n"


@pytest.mark.parametrize(("programs", "present"), [("bsub bparams", True), ("bsub bjobs", False)])
def test_detect(programs, present):
    assert LSF(ReplayShell(map(said, programs.split()))).detect() is present


@pytest.mark.parametrize(
    "option",
    [
        {"memory_unit": "pages"},
        {"memory_unit": 1},
        {"reserve_per_slot": "yes"},
        {"limit_per_slot": 1},
        {"gpu_resource": "a]"},
        {"gpus_per_slot": "no"},
        {"select_memory": 1},
        {"history_files": -1},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ConfigError, match=rf"\[backends.lsf\] {next(iter(option))} must be"):
        Client("lsf", config={"backends": {"lsf": option}}).submit(JobSpec("true"))
