import json
import os
import re
import subprocess
import sys
from datetime import timedelta
from html.parser import HTMLParser

import pytest
from plugins.report.tests.campaign import G, campaign, job, summed

from anybatch import Caption, Client, JobSpec, Resources, State
from anybatch_report import _charts, _failed_jobs, _wording
from anybatch_report._page import page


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
    assert "<h2>Peak memory" not in page("", report, runs, waits)


def test_each_name_has_a_row_whose_advice_covers_its_largest_job():
    small = {"memory": 10 * 2**20, "cpu": 50}
    jobs = [job(name=name, **small) for name in ["align", "sort"] * 20]
    jobs += [job(name=f"single {n}", **small) for n in range(11)]
    jobs.append(job(name="sort", memory=157 * 2**20, cpu=3500, wall=500))
    report, *_ = summed(jobs)
    (table,) = _wording.tables(report)
    assert {row[0] for row in table.rows} == {"", *(each.name for each in jobs)}
    assert report.kinds[0].enough == {"cpus": 7, "memory": 190 * 2**20, "time": 600}


def test_names_past_the_limit_share_rows_by_request():
    report, *_ = summed([job(name=f"sample {n}") for n in range(80)])
    assert len(report.kinds) == 80
    assert _wording.tables(report)[0].rows[-3][:2] == ["others with 8 CPUs, 16G, 4h", "30"]


def test_no_advice_rests_on_the_peaks_of_only_some_jobs():
    report, *_ = summed([job(), job(memory=None)])
    assert report.kinds[0].unknown == {"memory": "partly_measured"}
    report, *_ = summed([job(), job(memory=None, wall=0.1)])
    assert report.kinds[0].enough["memory"] > G


def test_more_than_covers_a_job_that_succeeded_with_a_higher_limit():
    report, *_ = summed([job(memory=9 * G), job("out_of_memory", resources=Resources(memory=2 * G))])
    assert report.kinds[0].too_small == {"memory": 9 * G}


def test_different_requests_of_one_name_show_as_a_range():
    jobs = [job(), job("timeout", resources=Resources(cpus=8, time=timedelta(seconds=200)))]
    cpus, memory, time = _wording.tables(summed(jobs)[0])[1].rows
    assert (cpus[3], memory[3], time[3], time[-1]) == ("8", "16G", "3m20s to 4h", "more than 3m20s")


def test_the_page_says_once_why_a_figure_is_unknown():
    text = page("", *summed([job(name=name, wall=0.1, memory=None) for name in "abc"]))
    assert text.count("unknown") == 2
    assert text.count("under a second") == text.count("accounting") == 1


def test_the_page_shows_a_bounded_part_of_the_failed_jobs_and_of_their_logs(tmp_path):
    log, pipe = tmp_path / "log", tmp_path / "pipe"
    log.write_bytes(b"early\n" * 10**5 + b"10%\r99%\r\n\x1b[31m</pre><img>\x1b[0m \xff\x07\n")
    os.mkfifo(pipe)
    logs = {"stderr": log, "stdout": pipe, "command": "<b>" * 10**4}
    jobs = [job("failed", reason="exited with code 1", **logs) for _ in range(500)]
    jobs += [job("timeout", tag="<S17>", stderr=tmp_path / "gone"), job("skipped", tag="child")]
    text = page("", *summed(jobs), *_failed_jobs.choose(jobs)).partition("Failed jobs")[2]
    assert text.count("<section>") == 20 and "20 of 501" in text and len(text) < 60_000
    assert "align.&lt;S17&gt;" in text and "child" not in text
    assert "early\n99%\n&lt;/pre&gt;&lt;img&gt; \ufffd\\x07</pre>" in text
    assert "<img" not in text and "<b>" not in text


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


def test_a_job_counts_as_its_latest_try_and_costs_what_all_tries_did(tmp_path):
    client = Client("local")
    other = client.submit(JobSpec("true", name="other"))
    specs = [JobSpec(command, name="align", cwd=tmp_path) for command in ("true", "cat in", "cat nonesuch")]
    captions = [Caption(tag=f"S{n}", command=f"as typed {n}") for n in (1, 2, 3)]
    first = client.submit_many(specs, captions=captions)
    client.wait([other, *first], 200)
    (tmp_path / "in").touch()
    _, still_failing = again = client.retry("align")
    client.wait(again, 200)

    def figures(*words):
        found = json.loads(anybatch(*words, "--json").stdout)
        examples = [cause["example"] for cause in found["causes"]]
        return found["counts"], examples, found["replaced"], found["attempts"]

    for name in "align", first[0].group:
        assert figures(name) == ({"succeeded": 2, "failed": 1}, [still_failing.id], 2, 5)
    assert figures() == ({"succeeded": 3, "failed": 1}, [still_failing.id], 2, 6)
    assert figures(first[1].id) == ({"failed": 1}, [first[1].id], 0, 1)

    assert f"align.S3 ({still_failing.id})" in anybatch("align", "--html", tmp_path / "page").stdout
    failed = (tmp_path / "page").read_text().partition("Failed jobs")[2]
    assert "as typed 3" in failed and "cat: nonesuch" in failed and "align.S2" not in failed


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


def test_workers_are_no_jobs_and_their_cost_stands_apart():
    client = Client("local")
    jobs = client.submit_many([JobSpec("sleep 0.1")] * 3, workers=1, slots=2)
    client.wait(jobs)
    report = json.loads(anybatch(jobs[0].group, "--json").stdout)
    assert (report["jobs"], report["attempts"], report["workers"]) == (3, 3, 1)
    assert report["workers_cpu_seconds_held"] > report["cpu_seconds_held"] > 0
