"""What each command says when the scheduler denies the user, or answers what cannot be read."""

from pathlib import Path

import pytest
from core.tests.cli.helpers import GATE, backend_source, spawn, until

EVERY_HOOK = "submit find monitor cancel"


@pytest.fixture
def job(cli, down):
    job = cli("submit", "--shell", f"touch ready; {GATE}").id
    until(Path("ready").exists)
    return job


@pytest.mark.parametrize(
    "words",
    [["wait", "last"], ["wait", "--all"], ["status", "--watch"], ["logs", "-f", "last"]],
    ids=" ".join,
)
def test_an_expired_login_stops_a_command_that_waits(cli, down, job, words):
    down.write_text(f"denied {EVERY_HOOK}")
    result = cli(*words)
    assert (result.status, "your login has expired: run kinit" in result.err) == (2, True)
    assert "cannot be reached" not in result.err
    down.unlink()
    Path("gate").touch()
    assert cli("wait", job).status == 0


def test_status_shows_the_jobs_and_what_must_be_mended(cli, down, job):
    down.write_text(f"denied {EVERY_HOOK}")
    result = until(lambda: (shown := cli("status")).status and shown)
    assert (result.status, job in result.out, "run kinit" in result.err) == (2, True, True)
    down.unlink()
    until(lambda: cli("status").status == 0)


@pytest.mark.parametrize("command", ["submit", "run"])
def test_a_denied_submit_exits_with_2_and_leaves_no_job(cli, down, command):
    down.write_text(f"denied {EVERY_HOOK}")
    result = cli(command, "true")
    assert (result.status, result.out, "run kinit" in result.err) == (2, "", True)
    assert cli("status", "--json").objects == []


def test_a_denied_cancel_exits_with_2_and_is_delivered_later(cli, down, job):
    down.write_text(f"denied {EVERY_HOOK}")
    result = cli("cancel", job)
    assert (result.status, "run kinit. The cancel is noted" in result.err) == (2, True)
    down.unlink()
    assert cli("wait", "--json", job).objects[0]["state"] == "cancelled"


def test_waiting_for_all_does_not_take_a_denial_for_another_site(cli, install, down, monkeypatch):
    install("backends", "here", backend_source(detect=True))
    monkeypatch.setenv("ANYBATCH_BACKEND", "here")
    assert cli("submit", "--shell", GATE).id
    down.write_text("denied capabilities")
    result = cli("wait", "--all")
    assert (result.status, "run kinit" in result.err) == (2, True)


def test_a_wait_reports_lasting_unreadable_answers_as_our_fault(cli, down, job):
    down.write_text("unreadable monitor")
    with spawn("wait", job) as waiting:
        report = next(line for line in waiting.stderr if "fault of anybatch's flaky backend" in line)
        shown = cli("status", job)
        Path("gate").touch()
        assert waiting.wait(120) == 0
    for text in (report, shown.err):
        assert all(part in text for part in ("flaky 26.05", "41|3:0", "doctor --record"))
        assert "cannot be reached" not in text
    assert (shown.status, "running" in shown.out) == (3, True)


def test_a_cancel_whose_answer_is_unreadable_says_how_to_report_it(cli, down, job):
    down.write_text("unreadable cancel")
    result = cli("cancel", job)
    assert result.status == 3
    assert all(part in result.err for part in ("flaky 26.05", "41|3:0", "doctor --record", "is noted"))


@pytest.mark.parametrize(("how", "status", "text"), [("unreadable", 3, "41|3:0"), ("denied", 2, "run kinit")])
def test_doctor_lists_the_queue_even_if_its_job_ends_at_once(cli, down, configure, how, status, text):
    configure('[scheduler]\npoll_interval = "1h"')
    down.write_text(f"{how} monitor")
    result = cli("doctor", "--json")
    (failure,) = (finding for finding in result.objects if finding["status"] == "fail")
    assert (result.status, failure["check"], text in failure["detail"]) == (status, "scheduler", True)
