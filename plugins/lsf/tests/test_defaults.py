"""LSB_DEFAULT* variables are defaults of the job, and lsf.conf tells clusters of one name apart."""

import getpass

import pytest

from anybatch import Defaults, Request, Resources, Shell
from anybatch_lsf import LSF, _site

BOTH = {"LSB_DEFAULTQUEUE": "short", "LSB_DEFAULTPROJECT": "p"}


def defaults(environment, own=None, configured=None):
    return LSF(Shell()).defaults(environment, own or Request(), configured or Request())


def test_they_are_fields_beneath_the_jobs_own():
    project = {"LSB_DEFAULTPROJECT": {"account": "p"}}
    assert defaults(BOTH) == Defaults({"LSB_DEFAULTQUEUE": {"queue": "short"}} | project)
    assert defaults(BOTH, Request(Resources(queue="own"))) == Defaults(project)
    assert defaults(BOTH, Request(native="-q own")) == Defaults(project)


def test_they_replace_configured_options():
    assert defaults(BOTH, Request(native=["-x"]), Request(native=["-q long", "-B"])).native == ["-B", "-x"]


def test_what_no_field_can_say_is_an_option():
    found = defaults(BOTH | {"LSB_DEFAULTQUEUE": "a b", "LSB_DEFAULT_JOBGROUP": "/%p/%u"})
    assert found.variables["LSB_DEFAULTQUEUE"] == {"queue": None}
    assert found.native == ["-q", "a b", "-g", f"/p/{getpass.getuser()}"]


@pytest.mark.parametrize("prefix", [(), ("sh", "-c", 'eval "$*"', "-")])
def test_the_controller_is_the_first_master(tmp_path, monkeypatch, prefix):
    monkeypatch.setenv("LSF_ENVDIR", str(tmp_path))
    assert _site.controller(Shell(prefix)) is None
    (tmp_path / "lsf.conf").write_text('LSF_LIM_PORT=7869\nLSF_MASTER_LIST="m1 m2"\n')
    assert _site.controller(Shell(prefix)) == "m1:7869"
