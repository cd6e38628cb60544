"""`--workers`, on the local backend."""

import signal
import socket
from pathlib import Path

import psutil
import pytest
from plugins.farm.tests.helpers import WAIT, farm, items, start, states, until, words, write_jobs

from anybatch import Client

pytest.importorskip("anybatch_dask")

WORKERS = ["jobs", "--workers", "1", "--slots", "2"]
KILL = "kill -KILL $PPID; sleep 600"  # a command's parent is its worker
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
    "setup": {"cmd": "true", "setup": "false\ntrue"},
    "flaky": {"cmd": "[ $ANYBATCH_ATTEMPT = 2 ]", "retries": 3},
    "slow": {"cmd": "trap 'exit 0' TERM; sleep 600 & wait", "time": "1s"},
    "child": {"cmd": "true", "after": "pipe"},
    "grandchild": {"cmd": "true", "after": ["child", "words"]},
    "output": {"cmd": "true", "outputs": ["none"]},
    "here": {"cmd": "true", "host": ["elsewhere", socket.gethostname()]},
    "elsewhere": {"cmd": "true", "host": "elsewhere"},
    "nodes": {"cmd": "true", "warn_before": "1m", "time": "1h"},
    "replaced": {"cmd": "true", "setup": "exec true"},
    "left": {"cmd": "true", "setup": "trap - EXIT; exit 0"},
    "hidden": {"cmd": "exit 4", "setup": "trap 'exit 0' EXIT"},
    "tidy": {"cmd": "true", "setup": "set -eu; exec 9>lock; trap 'rm lock' EXIT"},
    "stale": {"cmd": "true", "outputs": ["random.py"]},
    "stale_folder": {"cmd": "true", "outputs": ["old"]},
    "rewritten": {"cmd": "echo 1 > again/file; touch new/file", "outputs": ["again", "new/file"]},
    "background": {"cmd": "for n in 1 2; do sleep 600 & done"},
    "waited": {"cmd": "true & wait; echo 2>&1 \\&"},
    "last": {"cmd": "touch go", "after_any": ["grandchild", "flaky", "slow", "fields", "here"]},
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """The first command ends only after the last, so none may wait behind it."""
    folder = tmp_path_factory.mktemp("farm")
    (folder / "sub").mkdir()
    for name in ("old", "again"):
        (folder / name).mkdir()
        (folder / name / "file").write_text("1\n")
    (folder / "random.py").write_text("raise SystemExit('a script of the user')")
    write_jobs(folder / "jobs", [{"name": name, **job} for name, job in JOBS.items()])
    done = farm("jobs", "--workers", "2", cwd=folder)
    assert done.returncode == 1, done.stderr
    assert all(job.status().state.ended for job in Client("local").jobs())
    return folder, {item["name"]: item["result"] for item in items(done.stdout)}


def test_verdicts(ran):
    assert {name: (r["state"], r["code"]) for name, r in ran[1].items() if r["status"] != "ok"} == {
        "pipe": ("failed", 3),
        "setup": ("failed", 1),
        "slow": ("timeout", 0),
        "child": ("skipped", None),
        "grandchild": ("skipped", None),
        "output": ("failed", 0),
        "elsewhere": ("failed", None),
        "nodes": ("failed", None),
        "replaced": ("failed", 1),
        "left": ("failed", 1),
        "hidden": ("failed", 4),
        "stale": ("failed", 0),
        "stale_folder": ("failed", 0),
        "background": ("failed", None),
    }
    assert list(ran[1]) == list(JOBS)
    assert ran[1]["flaky"]["attempts"] == 2
    assert "line 4 ended as failed" in ran[1]["grandchild"]["reason"]


def test_fields(ran):
    written = [(ran[0] / path).read_text() for path in ("sub/logs/fields", "sub/e", "words")]
    assert written == ["a b b 1\n", "f\n", "$HOME '\n"]
    assert Path(ran[1]["pipe"]["stderr"]).exists()


def test_what_no_worker_can_do_is_an_error(ran):
    assert ran[1]["elsewhere"]["error"].startswith("line 12: no worker is on elsewhere")
    assert "warn_before needs a job of its own" in ran[1]["nodes"]["error"]
    assert "ends in &" in ran[1]["background"]["error"]


def gone(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_dead_worker_costs_only_its_command(here):
    jobs = [
        {"cmd": f"echo fatal >> log; echo $$ > pid; {KILL}"},
        {"cmd": f"echo again >> log; [ $ANYBATCH_ATTEMPT = 2 ] || {{ {KILL}; }}", "retries": 1},
        *({"cmd": f"echo {n} >> log"} for n in range(3)),
    ]
    write_jobs(here / "jobs", jobs)
    done = farm("jobs", "--workers", "1")
    assert states(done.stdout) == ["node_failure", *["succeeded"] * 4], done.stderr
    fatal = items(done.stdout)[0]["result"]
    assert f"its worker {fatal['id']} ended as failed" in fatal["reason"]
    assert words(here / "log") == ["0", "1", "2", "again", "again", "fatal"]
    until(lambda: gone(here / "pid"))


def test_ctrl_c_a_kill_and_resume(here):
    jobs = [
        {"cmd": "echo first >> log", "name": "first"},
        {"cmd": f"echo $$ > new; mv new pid; {WAIT}; echo second >> log", "after": "first", "name": "second"},
        {"cmd": "echo third >> log", "after": "second"},
    ]
    write_jobs(here / "jobs", jobs)
    with start(*WORKERS) as client:
        until((here / "pid").exists)
        client.send_signal(signal.SIGHUP)
        assert "still running" in farm("jobs", "--resume").stderr
        client.send_signal(signal.SIGINT)
        assert states(client.communicate()[0]) == ["succeeded", "cancelled", "cancelled"]
        assert client.returncode == -signal.SIGINT
    until(lambda: gone(here / "pid"))
    (here / "pid").unlink()
    with start(*WORKERS, "--resume") as client:
        until((here / "pid").exists)
        client.kill()
    with start("jobs", "--resume") as client:  # as jobs of their own
        assert "2 to run, 1 done before" in client.stderr.readline()
        (here / "go").touch()
        assert states(client.communicate()[0]) == ["succeeded"] * 3
    assert "3 done before" in farm(*WORKERS, "--resume").stderr
    assert words(here / "log") == ["first", "second", "third"]


def test_a_finished_farm_leaves_successes_and_nothing_to_resume(here):
    jobs = [*[{"cmd": "true", "name": "part"}] * 2, {"cmd": "true", "after": "part"}]
    write_jobs(here / "jobs", jobs)
    assert states(farm(*WORKERS).stdout) == ["succeeded"] * 3
    before = Client("local").jobs()
    assert {job.status().state for job in before} == {"succeeded"}
    assert farm("jobs", "--resume").stderr.endswith("anybatch: 3 succeeded\n")
    assert Client("local").jobs() == before


def test_workers_that_are_refused_are_one_error(here):
    done = farm("--workers", "1", "--cpus", "99999", input="true\n")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "CPUs" in done.stderr


def test_workers_that_cannot_start_are_an_error(here, monkeypatch):
    (here / "config.toml").write_text("[defaults]\nsetup = ['echo no module >&2; exit 1']")
    monkeypatch.setenv("ANYBATCH_CONFIG", str(here / "config.toml"))
    done = farm("--workers", "1", input="true\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert "add --resume" in done.stderr and "no module" in done.stderr
