"""The spool stays small: ended groups are folded, and expire where a site says so."""

import os
from pathlib import Path

import pytest
from core.tests.engine.test_once import ONCE, runs, states
from core.tests.engine.test_stale_journals import back_up, restore
from core.tests.sim import sql

from anybatch import JobSpec, State
from anybatch._client import housekeeping
from anybatch._spool import archive

DAY = 86400


@pytest.fixture(autouse=True)
def _unhurried(monkeypatch):
    monkeypatch.setattr(housekeeping, "_BUDGET_SECONDS", 600)


def in_spool(pattern):
    return sorted(Path(os.environ["ANYBATCH_SPOOL_DIR"], "groups").glob(pattern))


def let_pass(client, seconds):
    sql(client, f"UPDATE groups SET last_end_at = last_end_at - {seconds}")


def submit_another(sim, **config):
    client = sim.client(config=config)
    return client, client.submit(JobSpec("true"))


def test_a_lone_job_keeps_seven_inodes_and_all_that_its_user_needs(sim, client):
    job = client.submit(JobSpec("echo out; exit 3", env={"X": "1"}))
    sim.drive(client, [job])
    submit_another(sim)
    assert in_spool(f"*/{job.id}/??/*/run"), "it has only just ended"
    let_pass(client, DAY)
    submit_another(sim)
    names = [path.name for path in in_spool(f"*/{job.id}/**/*")]
    assert sorted(names) == ["0.err", "0.out", "batch.0", "ended.json", "environment.json", "logs.1.0"]
    assert (job.stdout.read_text(), job.exit_info().exit_code, job.spec.env) == ("out\n", 3, {"X": "1"})
    assert sim.drive(client, client.retry([job]))[0].exit_code == 3


def test_a_backend_keeps_its_own_files_unless_they_are_empty(sim, client):
    job = client.submit(JobSpec("true"))
    sim.drive(client, [job])
    folder = sim.batches[0].folder
    (folder / "events").write_text("started")
    (folder / "log").touch()
    let_pass(client, DAY)
    submit_another(sim)
    assert os.listdir(folder) == ["events"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_journal_that_is_restored_after_a_fold_runs_nothing_again(sim, interrupted, monkeypatch):
    client = sim.client(scheduler={"max_queued": 2})
    jobs = client.submit_many([ONCE] * 4)
    backup = back_up()
    sim.drive(client, jobs)
    if interrupted:
        monkeypatch.setattr(archive.files, "remove", lambda folder: None)
    archive.fold(os.environ["ANYBATCH_SPOOL_DIR"], jobs[0].group)
    assert not in_spool("**/manifest.json")
    sim.elements.clear()
    restore(backup)
    client, sent = sim.client(), len(sim.batches)
    assert states(sim.drive(client, client.jobs())) == [State.SUCCEEDED] * 4
    assert (runs(), len(sim.batches)) == (dict.fromkeys(range(4), 1), sent)


def test_clean_leaves_no_empty_folder(sim, client):
    sim.drive(client, [client.submit(JobSpec("true")) for _ in range(3)])
    assert client.clean() == 3
    assert in_spool("*") == []


def test_nothing_expires_unless_that_is_set(sim, client):
    sim.drive(client, [client.submit(JobSpec("true"))])
    let_pass(client, 9999 * DAY)
    assert len(submit_another(sim)[0].jobs()) == 2


def test_only_this_sites_old_and_ended_work_expires(sim, client, tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('expire_after = "30d"')
    monkeypatch.setenv("ANYBATCH_SITE_DIR", str(tmp_path))
    old, elsewhere, failed = (client.submit(JobSpec(each, stdout=each)) for each in ("true", "pwd", "false"))
    sim.drive(client, [old, elsewhere, failed])
    let_pass(client, 31 * DAY)
    sql(client, f"UPDATE groups SET site = 'sim:other' WHERE id = '{elsewhere.id}'")
    (again,) = client.retry([failed])
    sim.drive(client, [again])

    later, new = submit_another(sim, expire_after="90d")  # a user cannot put it off
    kept = {elsewhere.id, failed.id, again.id, new.id}
    assert {id for (id,) in sql(later, "SELECT id FROM groups")} == kept
    assert {path.name for path in in_spool("*/*")} == kept
    assert Path("true").exists()
