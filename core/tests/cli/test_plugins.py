import re
from pathlib import Path

import pytest
from core.tests.cli.helpers import GATE, ROOT

from anybatch import Client

EXAMPLE = (ROOT / "examples/site-policy/src/anybatch_site_policy/__init__.py").read_text()
BROKEN = ["import no_such_module", "raise SystemExit(7)", "assert False", "plugin = 5", "def ("]
COMMAND = '''
import click
import anybatch
from anybatch.cli import client_options, job_options

@click.command()
@click.option("-p", "mine")
@click.option("-c", "error")
@client_options(short_profile=False)
@job_options(without=["-c", "name"])
def plugin(client, fields, mine, error):
    """Greets."""
    if error:
        raise getattr(anybatch, error, TimeoutError)("in its \\x1b own words")
    print(client.backend, fields, mine)
'''


def test_a_command_plugin_gets_the_shared_options(cli, install):
    install("commands", "greet", COMMAND)
    assert cli("greet", "-p", "x", "--cpus", "2", "-b", "local").out == "local {'cpus': 2} x\n"
    assert cli("greet", "--name", "x").status == 2
    for error, status in {"SpecError": 2, "RejectedError": 2, "UnavailableError": 3, "Timeout": 3}.items():
        result = cli("greet", "-c", error)
        assert (result.status, result.err) == (status, "anybatch: error: in its \\x1b own words\n")


def test_a_crash_is_one_line_and_not_the_status_of_a_failed_job(cli, install):
    install("commands", "greet", COMMAND.replace("print(client.backend, fields, mine)", "1 / 0"))
    result = cli("greet")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "greet stopped on an unexpected ZeroDivisionError" in result.err
    assert "Traceback" in cli("greet", "--verbose").err


@pytest.mark.parametrize("source", BROKEN)
def test_broken_plugins_leave_the_others_working(cli, install, source):
    install("commands", "greet", COMMAND)
    install("commands", "bad", source)
    install("commands", "status", source)
    install("backends", "worse", source)
    listed = cli("--help")
    assert re.search(r"bad +\(cannot be loaded.*greet +Greets", listed.out, re.DOTALL)
    assert (listed.status, listed.err) == (0, "")
    assert [cli(*words).status for words in (["greet"], ["run", "true"], ["status"])] == [0, 0, 0]
    for words, name in ((["bad", "--flag", "--help"], "bad"), (["run", "-b", "worse", "true"], "worse")):
        result = cli(*words)
        assert (result.status, f"uninstall test-{name}" in result.err) == (2, True)
    backends = {backend["name"]: backend for backend in cli("backends", "--json").objects}
    assert (backends["local"]["default"], backends["local"]["error"]) == (True, None)
    assert (backends["worse"]["version"], "cannot be loaded" in backends["worse"]["error"]) == ("1.2", True)


def test_a_policy_refuses_in_its_own_words(cli, install):
    install("policies", "site", EXAMPLE + "plugin = SitePolicy")
    for words in (["run"], ["submit", "--array", "1-2"], ["submit", "--dry-run"]):
        result = cli(*words, "true")
        assert (result.status, "every job here needs an account" in result.err) == (2, True)
    assert Client().jobs() == []


def test_a_policy_changes_jobs_and_wraps_hooks(cli, install):
    source = """
from anybatch import RejectedError, hookimpl
class plugin:
    @hookimpl
    def adjust(self, spec): return {"env": {**spec.env, "SITE": "here"}}
    @hookimpl(wrapper=True)
    def submit(self, batch):
        if batch.size > 2: raise RejectedError("no large arrays\\non Fridays")
        return (yield)
"""
    install("policies", "site", source)
    assert cli("run", "printenv", "SITE").out == "here\n"
    result = cli("submit", "--array", "1-3", "true")
    assert (result.status, result.err) == (2, "anybatch: error: no large arrays\n  on Fridays\n")
    assert len(Client().jobs()) == 1


def test_a_broken_policy_stops_submission_and_nothing_else(cli, install):
    failed = cli("run", "--json", "false").objects[0]["id"]
    job = cli("submit", "--shell", GATE).id
    install("policies", "site", "import no_such_module")
    for words in (["submit", "touch", "ran"], ["retry", failed]):
        result = cli(*words)
        assert (result.status, "while a site policy is broken" in result.err) == (2, True)
    assert [cli(command, job).status for command in ("status", "cancel", "wait")] == [0, 0, 1]
    assert not Path("ran").exists()


def test_a_policy_cannot_hide_another_of_the_same_name(cli, install):
    for distribution in ("one", "two"):
        install("policies", "site", EXAMPLE + "plugin = SitePolicy", distribution)
    result = cli("submit", "true")
    assert result.status == 2
    assert re.search("policy is broken.*both test-(one and test-two|two and test-one)", result.err)


def test_the_sites_limits_hold_against_the_user_and_a_retry(cli, configure, tmp_path, monkeypatch):
    (site := tmp_path / "site.toml").write_text('[limits]\nmemory = "200M"')
    monkeypatch.setattr("anybatch._config.sources.SYSTEM_FILE", site)
    configure('[limits]\nmemory = "9G"')
    assert cli("run", "-m", "200M", "false").status == 1
    for words in (["submit", "-m", "1G", "true"], ["retry", "last", "-m", "1G"]):
        result = cli(*words)
        assert (result.status, f"memory 1G is above the limit of 200M in {site}" in result.err) == (2, True)
