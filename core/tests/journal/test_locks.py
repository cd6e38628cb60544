"""Locks keep out threads and processes alike, and a journal is shared only where they do."""

import os
import shutil
import subprocess
import sys

import pytest

from anybatch import ConfigError
from anybatch._journal import Journal, locks, presence

PRELUDE = "import sys, pathlib; from anybatch._journal import Journal, locks; at = pathlib.Path(sys.argv[1])"
ASK = f"{PRELUDE}; print(locks.is_held(at, 'x'))"


def held_for_others(folder):
    return subprocess.check_output([sys.executable, "-c", ASK, folder], text=True) == "True\n"


def test_a_lock_holds_within_a_process_and_against_others(tmp_path):
    with locks.holding(tmp_path, "x") as first, locks.holding(tmp_path, "x") as second:
        assert (first, second) == (True, False)
        with locks.holding(tmp_path, "y"):
            pass  # which must not close the file
        assert held_for_others(tmp_path)
    assert not held_for_others(tmp_path)


def test_a_shared_lock_lasts_until_its_last_holder_leaves(tmp_path):
    one, two = (locks.acquire(tmp_path, 7, shared=True) for _ in range(2))
    one.release()
    one.release()
    assert locks.acquire(tmp_path, 7) is None
    two.release()
    with locks.holding(tmp_path, 7) as locked:
        assert locked and locks.acquire(tmp_path, 7, shared=True) is None


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_neither_has_nor_drops_its_parents_lock(tmp_path):
    lock = locks.acquire(tmp_path, "x")
    if not (pid := os.fork()):
        lock.release()
        os._exit(0 if locks.acquire(tmp_path, "x") is None else 1)
    assert (os.waitpid(pid, 0)[1], held_for_others(tmp_path)) == (0, True)
    lock.release()


def test_a_client_that_died_on_another_host_keeps_nobody_out(tmp_path, monkeypatch):
    monkeypatch.setattr(presence, "_STALE_SECONDS", 0.5)
    (tmp_path / "clients").mkdir()
    (left := tmp_path / "clients" / "elsewhere 12 abc").touch()
    Journal(tmp_path).open()
    assert not left.exists()


def test_a_live_client_whose_lock_does_not_reach_us_does(tmp_path, monkeypatch):
    (tmp_path / "clients").mkdir()
    (theirs := tmp_path / "clients" / "elsewhere 12 abc").touch()
    sleep = presence.time.sleep
    monkeypatch.setattr(presence.time, "sleep", lambda seconds: sleep(seconds) or theirs.touch())
    with pytest.raises(ConfigError, match="in use by process 12 on elsewhere"):
        Journal(tmp_path).open()
    assert not (tmp_path / "journal.sqlite").exists()


def test_a_program_that_copies_its_state_folder_is_not_taken_for_another_host(tmp_path):
    journal = Journal(tmp_path / "state")
    journal.open()
    shutil.copytree(tmp_path / "state", tmp_path / "backup")  # which drops this process's locks
    code = f"{PRELUDE}; Journal(at).open()"
    other = subprocess.Popen([sys.executable, "-c", code, tmp_path / "state"])
    while other.poll() is None:
        journal.version()
    assert other.returncode == 0
