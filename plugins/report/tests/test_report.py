import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from plugins.report.tests.campaign import G, campaign, job

from anybatch import Client, JobSpec, State
from anybatch_report import _charts, _figures, _wording
from anybatch_report._attempts import gather
from anybatch_report._page import page


def summed(jobs):
    runs, waits = gather(jobs, jobs)
    return _figures.report(jobs, runs, waits), runs, waits


def test_the_figures():
    report, *_ = summed([job(), job(wait=30, wall=1000, cpu=2500, memory=2 * G), job("failed", wait=20)])
    assert report.counts == {"succeeded": 2, "failed": 1}
    assert (report.wait.median, report.wait.max) == (20, 30)
    assert (report.cpu_seconds_held, report.cpu_seconds_used, report.cpu_seconds_wasted) == (9600, 2800, 800)
    assert report.kinds[0].enough == {"cpus": 3, "memory": 2.5 * G, "time": 1200}


def test_no_request_is_called_enough_while_a_job_ran_out():
    report, *_ = summed([job(), job("out_of_memory")])
    assert "memory" not in report.kinds[0].enough
    assert _wording.tables(report)[1].rows[1][-1] == "more than 16G"


def test_what_is_not_known_stays_unknown():
    report, runs, waits = summed([job(cpu=None, memory=None)])
    assert (report.cpu_seconds_used, list(report.kinds[0].enough)) == (None, ["time"])
    assert "Peak memory" not in page("", report, runs, waits)


def test_failures_are_grouped_by_cause_whatever_their_host():
    jobs = [
        job("failed", reason=f"exited with code {code} on {host}", host=host)
        for code, host in ["1a", "1b", "1c", "2a", "2a"]
    ]
    found = [(cause.reason, cause.count, cause.host) for cause in _figures.causes(jobs)]
    assert found == [("exited with code 1", 3, None), ("exited with code 2", 2, "a")]


def test_jobs_with_names_of_their_own_are_grouped_by_request():
    report, *_ = summed([job(name=f"sample {n}") for n in range(50)])
    assert [(kind.name, kind.attempts) for kind in report.kinds] == [("8 CPUs, 16G, 4h", 50)]


def test_the_timeline_keeps_the_area_of_every_run():
    _, runs, _ = summed([job(wait=0, wall=100), job("failed", wait=25, wall=5)])
    levels = _charts.average_running(runs, runs[0].started, runs[0].ended, 4)
    assert levels == {
        State.SUCCEEDED: pytest.approx([1, 1, 1, 1]),
        State.FAILED: pytest.approx([0, 0.2, 0, 0]),
    }


def test_the_page_stays_small_at_20000_jobs():
    text = page("x", *summed(list(campaign(20_000))))
    assert text.count("<svg") == 5 and len(text) < 150_000
    assert not re.search("<script|src=|href=|url\\(", text)


def anybatch(*words):
    return subprocess.run(
        [sys.executable, "-m", "anybatch", "report", *map(str, words)], capture_output=True, text=True
    )


def test_the_command(tmp_path):
    hostile = "<script>[red]\x1b[2J"
    client = Client("local")
    specs = [JobSpec("exit 3", name=hostile, retries=1), JobSpec("true", memory="100M")]
    client.wait(client.submit_many([*specs, JobSpec("true", after=specs[0])]), 200)
    shown = anybatch("last", "--html", tmp_path / "new/page.html")
    assert "3: 1 succeeded, 1 failed, 1 skipped" in shown.stdout
    assert (
        "exited with code 3" in shown.stdout
        and "<script>[red]" in shown.stdout
        and "\x1b" not in shown.stdout
    )
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed((tmp_path / "new/page.html").read_text())
    assert "svg" in tags and "script" not in tags
    assert json.loads(anybatch("--since", "1h", "--json").stdout)["attempts"] == 3
    for words, message in [
        (["--until", "2001-01-01"], "no jobs to report on in that period"),
        (["--since", "soon"], "or give a date"),
        (["--html", "/dev/null/x"], "cannot write"),
    ]:
        refused = anybatch(*words)
        assert refused.returncode == 2 and message in refused.stderr
