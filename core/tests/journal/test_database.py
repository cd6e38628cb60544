"""What goes wrong in the journal is told by its true cause."""

import errno
from pathlib import Path

import pytest
from core.tests.sim import sql

from anybatch import AnybatchError, ConfigError, JobSpec
from anybatch._journal.database import Database
from anybatch._journal.errors import JournalBug


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("SELEKT 1", "syntax error"),
        ("SELECT stat FROM jobs", "no such column"),
        ("DELETE FROM jobs WHERE pk = ?", "number of bindings"),
        ("INSERT INTO counters VALUES (NULL)", "NOT NULL"),
    ],
)
def test_a_faulty_statement_is_called_ours(tmp_path, statement, cause):
    journal = Database(tmp_path / "journal")
    with pytest.raises(JournalBug, match=cause) as alone:
        journal.rows(statement)
    with pytest.raises(JournalBug, match=cause), journal.transaction():
        journal.each(statement, [()])
    assert not isinstance(alone.value, AnybatchError)


def test_a_faulty_statement_in_a_submit_is_not_swallowed(client):
    client.poll()
    sql(client, "ALTER TABLE elements RENAME TO misspelt")
    with pytest.raises(JournalBug, match="no such table: elements"):
        client.submit(JobSpec(["true"]))


def test_a_full_journal_asks_for_space(tmp_path):
    journal = Database(tmp_path / "journal")
    journal.rows("PRAGMA max_page_count = 1")
    with pytest.raises(ConfigError, match=r"is full\. Free some space"):
        journal.rows("INSERT INTO sites (site) VALUES (?)", "x" * 100_000)


def test_a_folder_that_may_not_be_entered_does_not_ask_for_space(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(ConfigError, match=r"Permission denied\. Mend that"):
        Database(tmp_path / "theirs" / "journal").version()


def test_a_journal_that_was_moved_aside_says_so(tmp_path):
    journal = Database(tmp_path / "journal")
    journal.version()
    (tmp_path / "journal").rename(tmp_path / "aside")
    with pytest.raises(ConfigError, match="moved, deleted or replaced while in use"):
        journal.run("UPDATE counters SET ends = 1")
