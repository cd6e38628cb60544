"""A journal and spool of every released format open whole, and their open jobs carry on."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from core.tests.sim import Element, simulated
from tests.stored.make import HOME, describe

from anybatch import Batch
from anybatch._journal.migrations import FORMAT


def move(fixture, home, version):
    """Copy a fixture, and point the paths in it at the copy."""
    shutil.copytree(fixture, home, symlinks=True)
    for path in home.rglob("*"):
        if path.name == "journal.sqlite":
            with contextlib.closing(sqlite3.connect(path)) as db, db:
                for table, column, kind in [
                    ("groups", "spool", "BLOB"),
                    ("batches", "bell" if version == 1 else "event_log", "BLOB"),
                    ("jobs", "spec", "TEXT"),
                ]:
                    moved = f"CAST(replace(CAST({column} AS TEXT), ?, ?) AS {kind})"
                    db.execute(f"UPDATE {table} SET {column} = {moved}", (str(HOME), str(home)))
        elif path.is_file():
            path.write_bytes(path.read_bytes().replace(bytes(HOME), bytes(home)))
    for folder in home.glob("spool/groups/*/*"):  # git keeps no empty folders
        (folder / "logs.1.0").mkdir(exist_ok=True)


def within(old, new):
    """Whether all that was said before is still said. A later release may say more."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_format_opens_and_carries_on(version, tmp_path):
    fixture = Path(__file__).with_name("stored") / f"format-{version}"
    move(fixture, home := tmp_path / "home", version)
    expected = json.loads((home / "expected.json").read_text())
    with simulated() as sim:
        waiting = Batch(script=expected["script"], name="old", token="old", folder=home)
        sim.elements[expected["id"]] = Element(expected["id"], waiting, 0)
        sim.batches += [waiting] * 100  # so that new ids are new
        client = sim.client(state_dir=home, scheduler={"grace": "1h"})
        jobs = client.jobs()
        assert within(expected["ended"], describe(client, jobs[:4]))
        assert client.jobs(label="label") == jobs[:3]
        assert [attempt.stdout.read_text() for attempt in jobs[1].attempts()] == ["1\n", "2\n"]
        ends = [(str(info.state), info.exit_code) for info in sim.drive(client, jobs[4:])]
    assert ends == [("succeeded", 0), ("failed", 4), ("succeeded", 0), ("succeeded", None), ("succeeded", 0)]
    assert [job.stdout.read_text() for job in (jobs[6], jobs[8])] == ["pending\n", "kept own\n"]
