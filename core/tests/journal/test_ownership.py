"""The journal has one owner, a job's row one writer, and each format one shape."""

import contextlib
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

import anybatch
from anybatch._journal import Journal, transitions
from anybatch._journal.migrations import FORMAT

CORE = Path(anybatch.__file__).parent
STORED = Path(__file__).parents[3] / "tests/stored"


def files_with(pattern):
    return {
        str(path.relative_to(CORE)) for path in CORE.rglob("*.py") if re.search(pattern, path.read_text())
    }


def test_all_sql_is_in_the_journals_package():
    with_sql = files_with(r"\b(SELECT|UPDATE|INSERT|DELETE FROM|PRAGMA) |\._db\b")
    assert {name.partition("/")[0] for name in with_sql} == {"_journal"}


def test_only_the_transitions_change_a_job():
    assert files_with(r"UPDATE jobs\b") == {"_journal/transitions.py"}


def test_the_diagram_names_every_transition():
    methods = {name for name in vars(transitions.Transitions) if not name.startswith("_")} - {"flush"}
    assert methods - set(re.findall(r"\w+", transitions.__doc__)) == set()


def shape(folder):
    """Each table's columns, and each index as it was defined."""
    journal = Journal(folder)
    journal.open()
    with contextlib.closing(sqlite3.connect(journal.path)) as db:
        objects = db.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
        return {
            name: db.execute(f"PRAGMA table_info({name})").fetchall() if kind == "table" else sql
            for kind, name, sql in objects
        }


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_migrated_journal_has_the_shape_of_a_new_one(version, tmp_path):
    (tmp_path / "old").mkdir()
    shutil.copy(STORED / f"format-{version}/journal.sqlite", tmp_path / "old")
    assert shape(tmp_path / "old") == shape(tmp_path / "new")
