"""`run`, on the local backend."""

import sys

import pytest
from plugins.farm.tests.helpers import WAIT, words

from anybatch import Client, Problem, SpecError
from anybatch_farm import run


@pytest.fixture
def client(here):
    return Client("local", config={"scheduler": {"keeper": False}})


def by_line(results):
    return [item["result"] for item in sorted(results, key=lambda item: item["result"]["line"])]


def test_fields_and_results(client, tmp_path):
    (tmp_path / "sub").mkdir()
    first = {
        "cmd": "echo $A$B; echo e >&2",
        "cd": "sub",
        "out": "o",
        "err": "e",
        "env": {"B": "b"},
        "x": [None],
    }
    jobs = [first, {"cmd": "exit 3 | cat"}, {"command": ["echo", "$A"]}]
    results = list(run(jobs, client, env={"A": "a"}))
    good, bad, listed = by_line(results)
    assert {**first, "result": good} in results
    assert "result" not in first
    assert [(tmp_path / "sub" / name).read_text() for name in "oe"] == ["ab\n", "e\n"]
    assert (good["state"], good["status"], good["code"]) == ("succeeded", "ok", 0)
    assert (bad["state"], bad["status"], bad["code"]) == ("failed", "error", 3)
    assert good["submitted"] <= good["started"] <= good["completed"] <= good["received"]
    assert good["engine_id"] == client.get(good["id"]).native_id
    assert good["host"] and good["elapsed"].startswith("0:")
    assert client.get(listed["id"]).stdout.read_text() == "$A\n"


def test_an_invalid_job_stops_only_its_dependants(client):
    jobs = [
        {"name": "a"},
        {"cmd": "true", "name": "b", "after": "a", "cd": "made-by-a"},
        {"cmd": "true", "after": "b", "cd": "made-by-b"},
        {"cmd": "true", "memory": "4000"},
        {"cmd": "true", "cd": "nowhere"},
        "text",
        {"cmd": "true", "out": "same"},
        {"cmd": "true", "out": "./same"},
    ]
    results = by_line(run(jobs, client))
    assert [result["state"] for result in results[1:3]] == ["skipped"] * 2
    assert results[2]["reason"] == "line 1 is no valid job"
    errors = {result["line"]: result["error"] for result in results if "error" in result}
    assert list(errors) == [1, 4, 5, 6, 8]
    assert all(error.startswith(f"line {line}: ") for line, error in errors.items())
    assert "line 7 writes" in errors[8]
    assert [job.id for job in client.jobs()] == [results[6]["id"]]


def test_a_name_stands_for_all_its_jobs(client, tmp_path):
    jobs = [
        {"cmd": "cat 1 2 > both", "after": "part"},
        *({"cmd": f"echo {n} > {n}", "name": "part"} for n in (1, 2)),
        *({"cmd": command, "name": "mixed"} for command in ("true", "false")),
        {"cmd": "true", "after": "mixed"},
        {"cmd": "true", "after_any": "mixed"},
    ]
    results = by_line(run(jobs, client))
    assert (tmp_path / "both").read_text() == "1\n2\n"
    assert [result["state"] for result in results[-2:]] == ["skipped", "succeeded"]
    assert results[4]["id"] in results[5]["reason"]


def test_a_cycle_submits_nothing(client):
    with pytest.raises(SpecError, match="cycle"):
        run([{"cmd": "true"}, {"cmd": "true", "name": "a", "after": "a"}], client)
    assert not client.jobs()


def test_resume_keeps_rejoins_and_runs_the_rest(client, tmp_path):
    twice = {"cmd": "echo twice >> log"}
    jobs = [
        twice,
        {"cmd": "echo flaky >> log; [ -e go ]", "name": "flaky"},
        {"cmd": "echo child >> log", "after": "flaky"},
        {"cmd": f"echo slow >> log; {WAIT}"},
    ]
    first = run(jobs, client)
    assert sorted(next(first)["result"]["state"] for _ in range(3)) == ["failed", "skipped", "succeeded"]
    first.close()
    with pytest.raises(SpecError, match=r"1 open job: .*resume"):
        run(jobs, client)
    jobs[1] = {**jobs[1], "setup": None, "time": "1h"}
    (tmp_path / "go").touch()
    results = by_line(run([{"cmd": "echo new >> log"}, *reversed(jobs), twice], client, resume=True))
    assert [result["state"] for result in results] == ["succeeded"] * 6
    assert words(tmp_path / "log") == ["child", "flaky", "flaky", "new", "slow", "twice", "twice"]


def test_a_waiting_join_is_replaced_when_it_gains_a_parent(client, tmp_path):
    jobs = [{"cmd": WAIT, "name": "part"}, {"cmd": "ls new >> log", "after": "part"}]
    run(jobs, client).close()
    results = run([*jobs, {"cmd": "touch new", "name": "part"}], client, resume=True)
    (tmp_path / "go").touch()
    assert [result["state"] for result in by_line(results)] == ["succeeded"] * 3
    assert (tmp_path / "log").read_text() == "new\n"


def test_resume_from_another_folder_is_refused(client, tmp_path):
    (tmp_path / "other").mkdir()
    run([{"cmd": WAIT}], client, label="x").close()
    with pytest.raises(SpecError, match="another working folder"):
        run([{"cmd": WAIT}], client, label="x", resume=True, cwd="other")


def test_a_job_that_needs_three_times_its_memory_succeeds_on_the_third_attempt(client):
    program = (
        "import os, time; held = b'x' * (300 << 20); "
        "time.sleep(2 if os.environ['ANYBATCH_ATTEMPT'] == '3' else 170)"
    )
    jobs = [{"cmd": [sys.executable, "-c", program], "memory": "100M", "retries": 2, "grow": 2}]
    (result,) = by_line(run(jobs, client))
    assert [(a.resources.memory >> 20, a.info.state) for a in client.get(result["id"]).attempts()] == [
        (100, "out_of_memory"),
        (200, "out_of_memory"),
        (400, "succeeded"),
    ]


def test_fail_fast(client):
    results = by_line(run([{"cmd": "false"}, {"cmd": WAIT}], client, fail_fast=True))
    assert [result["state"] for result in results] == ["failed", "cancelled"]
    results = by_line(run([{"cmd": WAIT}, {}], client, fail_fast=True))
    assert [(result["state"], result["id"]) for result in results] == [("skipped", None), ("failed", None)]


def test_an_outage_gets_a_warning_and_is_waited_out(client, tmp_path, monkeypatch):
    def problems(jobs):
        (tmp_path / "go").touch()
        return [Problem(kind=kind, backend="local", message=kind) for kind in ("outage", "unreadable")]

    monkeypatch.setattr(client, "problems", problems)
    with pytest.warns(UserWarning) as caught:
        (result,) = by_line(run([{"cmd": WAIT}], client))
    assert {str(warning.message) for warning in caught} == {"still waiting: outage"}
    assert result["state"] == "succeeded"


def test_no_jobs(client):
    assert list(run([], client)) == []
