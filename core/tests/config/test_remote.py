"""Which remote is chosen, and which settings go to it."""

import os
from pathlib import Path

import pytest

from anybatch import Client, ConfigError
from anybatch._config import load
from anybatch._config.remote import choose
from anybatch._plugins import discovery

FILE = """
backend = "local"
[defaults]
account = "physics"
[remotes.big]
setup = ["module load python"]
[profiles.far]
remote = "big"
spool_dir = "$ONLY_SET_THERE/spool"
[profiles.near.defaults]
cpus = 2
"""


@pytest.fixture(autouse=True)
def _file():
    path = Path(os.environ["XDG_CONFIG_HOME"], "anybatch/config.toml")
    path.parent.mkdir(parents=True)
    path.write_text(FILE)


def test_an_argument_beats_the_variable_which_beats_the_profile(monkeypatch):
    assert choose(None, None, {}) is choose(None, "near", {}) is choose("", "far", {}) is None
    assert choose(None, "far", {}).host == "big"
    monkeypatch.setenv("ANYBATCH_REMOTE", "other")
    assert [choose(host, "far", {}).host for host in (None, "typed")] == ["other", "typed"]


def test_the_defaults_and_the_chosen_profile_travel_as_they_were_written():
    remote = choose(None, "far", {"limits": {"cpus": 4}})
    assert remote.setup == ("module load python",)
    assert remote.settings == {
        "defaults": {"account": "physics"},
        "profiles": {"far": {"spool_dir": "$ONLY_SET_THERE/spool"}},
        "profile": "far",
        "limits": {"cpus": 4},
        "remote": "",
        "remotes": {},
    }
    assert choose(None, None, remote.settings) is None


def test_a_remotes_profile_does_not_spoil_work_here():
    assert load().backend == "local"


@pytest.mark.parametrize("host", ["-oProxyCommand=x", "a b", "a\nb", 7])
def test_what_is_no_host_is_refused(host):
    with pytest.raises(ConfigError, match="takes a host"):
        Client(remote=host)


def test_without_the_plugin_nothing_runs_here_instead(monkeypatch):
    monkeypatch.setattr(discovery, "REMOTE", "anybatch.absent")
    with pytest.raises(ConfigError, match="needs the package anybatch-remote"):
        Client(profile="far")


def test_a_programs_subclass_keeps_its_own_arguments_and_never_runs_here_instead():
    class Lab(Client):
        def __init__(self, *, project):
            super().__init__(profile=project)

    assert Lab(project="near").defaults["cpus"] == 2
    with pytest.raises(ConfigError, match="cannot work on big"):
        Lab(project="far")
