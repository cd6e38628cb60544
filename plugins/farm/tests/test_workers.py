"""`--workers`, on the local backend."""

import signal
import socket
from pathlib import Path

import pytest
from plugins.farm.tests.helpers import WAIT, farm, items, start, states, until, words, write_jobs

from anybatch import Client
from anybatch_farm import run

WORKERS = ["jobs", "--workers", "1", "--slots", "2"]
JOBS = {
    "long": {"cmd": WAIT},
    "fields": {
        "cmd": 'echo "$A $B $ANYBATCH_INDEX"; f >&2',
        "cd": "sub",
        "out": "logs/{name}",
        "err": "e",
        "env": {"A": "a b"},
        "setup": ["B=b", "f() { echo f; }"],
    },
    "words": {"cmd": ["echo", "$HOME", "'"], "prefix": ["env"], "out": "words"},
    "pipe": {"cmd": "exit 3 | cat"},
    "flaky": {"cmd": "[ $ANYBATCH_ATTEMPT = 2 ]", "retries": 3},
    "slow": {"cmd": "trap 'exit 0' TERM; sleep 600 & wait", "time": "1s"},
    "child": {"cmd": "true", "after": "pipe"},
    "grandchild": {"cmd": "true", "after": ["child", "words"]},
    "output": {"cmd": "true", "outputs": ["none"]},
    "here": {"cmd": "true", "host": ["elsewhere", socket.gethostname()]},
    "elsewhere": {"cmd": "true", "host": "elsewhere"},
    "warned": {"cmd": "true", "warn_before": "1m", "time": "5m"},
    "apart": {"cmd": "true", "inherit_env": False},
    "too_long": {"cmd": "true", "time": "11m"},
    "beyond": {"cmd": "true", "after": "too_long"},
    "last": {"cmd": "touch go", "after_any": ["grandchild", "flaky", "slow", "fields", "here"]},
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """The first command ends only after the last, so none may wait behind it."""
    folder = tmp_path_factory.mktemp("farm")
    (folder / "sub").mkdir()
    (folder / "random.py").write_text("raise SystemExit('a script of the user')")
    write_jobs(folder / "jobs", [{"name": name, **job} for name, job in JOBS.items()])
    done = farm(*WORKERS, "--time", "10m", cwd=folder)
    assert done.returncode == 1, done.stderr
    assert all(job.status().state.ended for job in Client("local").jobs())
    return folder, {item["name"]: item["result"] for item in items(done.stdout)}


def test_verdicts(ran):
    assert {name: (r["state"], r["code"]) for name, r in ran[1].items() if r["status"] != "ok"} == {
        "pipe": ("failed", 3),
        "slow": ("timeout", 0),
        "child": ("skipped", None),
        "grandchild": ("skipped", None),
        "output": ("failed", 0),
        "elsewhere": ("failed", None),
        "warned": ("failed", None),
        "apart": ("failed", None),
        "too_long": ("failed", None),
        "beyond": ("skipped", None),
    }
    assert list(ran[1]) == list(JOBS)
    assert ran[1]["flaky"]["attempts"] == 2


def test_fields(ran):
    written = [(ran[0] / path).read_text() for path in ("sub/logs/fields", "sub/e", "words")]
    assert written == ["a b b 1\n", "f\n", "$HOME '\n"]
    assert Path(ran[1]["pipe"]["stderr"]).exists()


def test_what_no_worker_can_do_is_an_error(ran):
    assert "the job asks for elsewhere" in ran[1]["elsewhere"]["reason"]
    assert ran[1]["warned"]["error"].startswith("line 12: with warn_before a job cannot share a worker")
    assert "all workers have one inherit_env" in ran[1]["apart"]["error"]
    assert "above the workers' 10m" in ran[1]["too_long"]["error"]


def test_ctrl_c_detach_and_resume_with_or_without_workers(here):
    jobs = [
        {"cmd": "echo first >> log", "name": "first"},
        {"cmd": f"touch started; {WAIT}; echo second >> log", "after": "first", "name": "second"},
        {"cmd": "echo third >> log", "after": "second"},
    ]
    write_jobs(here / "jobs", jobs)
    with start(*WORKERS, "--time", "10m") as client:
        until((here / "started").exists)
        client.send_signal(signal.SIGHUP)
        client.send_signal(signal.SIGINT)
        assert states(client.communicate()[0]) == ["succeeded", "cancelled", "cancelled"]
        assert client.returncode == -signal.SIGINT
    assert "2 to run, 1 done before" in farm(*WORKERS, "--time", "20m", "--resume", "--detach").stderr
    with start("jobs", "--resume") as client:
        assert "2 rejoined, 1 done before" in client.stderr.readline()
        (here / "go").touch()
        assert states(client.communicate()[0]) == ["succeeded"] * 3
    assert words(here / "log") == ["first", "second", "third"]


def test_run_keeps_what_ran_without_workers_and_shares_one(here):
    jobs = [{"cmd": f"echo {n} >> log"} for n in range(4)]
    list(run(jobs[:1], Client("local")))
    results = [job["result"] for job in run(jobs, Client("local"), resume=True, workers=1, time="5m")]
    assert [result["kept"] for result in results] == [True, False, False, False]
    assert len({result["id"] for result in results[1:]}) == 3
    assert len({result["engine_id"] for result in results[1:]}) == 1
    assert words(here / "log") == ["0", "1", "2", "3"]


def test_workers_that_are_refused_are_one_error(here):
    done = farm("--workers", "1", "--cpus", "99999", input="true\n")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "CPUs" in done.stderr
