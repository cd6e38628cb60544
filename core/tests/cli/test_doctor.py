import importlib.metadata
import os
from pathlib import Path

import pytest
from core.tests.cli.helpers import GATE, backend_source, spawn, until

from anybatch import Client
from anybatch.cli._commands.doctor import folders, node


def failures(result):
    found = [finding for finding in result.objects if finding["status"] == "fail"]
    assert all(finding["fix"] for finding in found)
    return {finding["check"]: finding["detail"] for finding in found}


def test_a_sound_installation(cli, configure):
    path = configure('[defaults]\nmemory = "100M"\nenv = {KEY = "hunter2"}')
    result = cli("doctor", "--json")
    assert (result.status, {finding["status"] for finding in result.objects}) == (0, {"ok"})
    assert {"journal", "spool", "scheduler", "node", "clock", "accounting"} < {
        f["check"] for f in result.objects
    }
    facts = [finding["facts"] for finding in result.objects]
    assert {"key": "defaults.memory", "value": '"100M"', "source": str(path)} in facts
    assert {"key": "backend", "value": '"local"', "source": "ANYBATCH_BACKEND"} in facts
    local = {"distribution": "anybatch-local", "version": importlib.metadata.version("anybatch-local")}
    assert {"kind": "backend", "name": "local", **local} in facts
    assert "hunter2" not in result.out
    assert Client().jobs() == []
    assert not list(Path(os.environ["ANYBATCH_SPOOL_DIR"]).glob("groups/*/*"))


def test_a_misspelt_key(cli, configure):
    path = configure('[scheduler]\npol_interval = "5m"')
    result = cli("doctor")
    assert result.status == 2
    assert f"{path}: unknown key 'scheduler.pol_interval'; did you mean 'poll_interval'?" in result.out
    assert "backend local (anybatch-local" in result.out


def test_misspelt_tables_that_are_no_error_elsewhere(cli, configure):
    configure('[backends.locl]\nx = 1\n[scheduler.commands.sbach]\nextra_flags = ["-x"]')
    result = cli("doctor", "--no-job")
    assert (result.status, "did you mean 'local'?" in result.out, "no program sbach" in result.out) == (
        0,
        1,
        1,
    )


@pytest.mark.parametrize("group", ["backends", "policies", "commands"])
def test_a_plugin_that_fails_on_import(cli, install, group):
    install(group, "bad", "import no_such_module")
    result = cli("doctor", "--no-job", "--json")
    assert result.status == 2
    assert "bad (test-bad 1.2)" in failures(result)["plugin"]
    assert "No module named 'no_such_module'" in failures(result)["plugin"]


@pytest.mark.parametrize("choice", [["-b", "local"], []])
def test_an_option_of_the_wrong_type_fails_once(cli, configure, monkeypatch, choice):
    monkeypatch.delenv("ANYBATCH_BACKEND")
    monkeypatch.setenv("PATH", "")  # so that no scheduler is detected
    configure('[backends.local]\ncpus = "x"')
    result = cli("doctor", "--json", *choice)
    assert (result.status, list(failures(result))) == (2, ["plugin"])
    assert "cpus must be a whole number" in failures(result)["plugin"]
    assert "write backend" not in result.out


def test_an_unknown_backend_fails_beside_a_broken_one(cli, install):
    install("backends", "bad", "import no_such_module")
    assert list(failures(cli("doctor", "--json", "-b", "locl"))) == ["plugin", "backend"]


def test_a_setting_that_is_named_like_a_secret_is_not_shown(cli, configure):
    configure('[backends.other]\napi_key = 12345678\nheaders = {Authorization = "hunter2"}')
    out = cli("doctor", "--no-job").out
    assert "backends.other.api_key = ..." in out
    assert "12345678" not in out and "hunter2" not in out


def test_two_schedulers(cli, install, monkeypatch):
    monkeypatch.delenv("ANYBATCH_BACKEND")
    for name in ("aa", "ab"):
        install("backends", name, backend_source(detect=True))
    result = cli("doctor", "--json")
    assert (result.status, "several schedulers: aa and ab" in failures(result)["backend"]) == (2, True)


def test_a_controller_that_is_down(cli, down):
    down.touch()
    result = cli("doctor", "--json")
    assert result.status == 3
    assert failures(result) == {"scheduler": "flaky cannot be reached: the controller is down"}


def test_a_spool_that_cannot_be_written(cli, monkeypatch):
    monkeypatch.setenv("ANYBATCH_SPOOL_DIR", os.devnull + "/spool")
    assert list(failures(cli("doctor", "--json"))) == ["spool"]


def test_a_damaged_journal(cli):
    cli("run", "true")
    with open(Path(os.environ["ANYBATCH_STATE_DIR"], "journal.sqlite"), "r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096)
    assert "is damaged" in failures(cli("doctor", "--json"))["journal"]


SLOW_TO_ANSWER = """
import time

class plugin(plugin):
    @hookimpl
    def submit(self, batch):
        ids = super().submit(batch)
        time.sleep(200)
        return ids
"""


@pytest.mark.parametrize("backend", ["local", "slow"])
def test_a_terminated_doctor_leaves_no_job(cli, configure, install, backend):
    install(
        "backends", "slow", backend_source() + SLOW_TO_ANSWER
    )  # so that the signal comes during the submit
    configure(f"[defaults]\nsetup = [\"trap 'touch $HERE/stopped; exit' TERM; touch $HERE/ready; {GATE}\"]")
    doctor = spawn("doctor", "-b", backend, env=os.environ | {"HERE": os.getcwd()})
    until(Path("ready").exists)
    doctor.terminate()
    doctor.communicate(timeout=120)
    until(Path("stopped").exists)
    assert not list(Path(os.environ["ANYBATCH_SPOOL_DIR"]).glob("groups/*/*/environment.json"))


def test_a_file_system_whose_locks_do_nothing(cli, monkeypatch):
    monkeypatch.setattr("fcntl.lockf", lambda *_: None)
    assert "locks keep nobody out" in failures(cli("doctor", "--json"))["journal"]


def test_a_default_that_breaks_every_job(cli, configure):
    configure('[defaults]\nsetup = ["no-module load gcc"]')
    result = cli("doctor", "--json")
    assert (result.status, "no-module: command not found" in failures(result)["test job"]) == (1, True)


def test_a_default_that_the_backend_cannot_express(cli, configure):
    configure('[defaults]\naccount = "physics"')
    result = cli("doctor")
    assert (result.status, "fix: correct the option, or the [defaults]" in result.out) == (2, True)


@pytest.mark.parametrize(
    ("offset", "said"), [(0, "agrees"), (3, "agrees"), (600, "ahead of"), (-600, "behind")]
)
def test_the_nodes_clock(offset, said):
    assert said in node.check_clock(1000, 1001 + offset, 1002 + offset, 1003).detail


def test_the_innermost_mount_counts(tmp_path):
    (table := tmp_path / "mounts").write_text("a / ext4 rw 0 0\nb /my\\040homes nfs rw,nolock 0 0\n")
    assert folders.mount_of(Path("/my homes/ada"), table) == ("nfs", {"rw", "nolock"})
    assert folders.mount_of(Path("/my homestead"), table) == ("ext4", {"rw"})
