"""`anybatch farm`, on the local backend."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import pty
import re
import signal
import zipfile

import pytest
from plugins.farm.tests.helpers import WAIT, farm, items, start, states, until, words, write_jobs

from anybatch import Client

pytestmark = pytest.mark.usefixtures("here")


def test_the_flags_of_bakapara(here, monkeypatch):
    (here / "config.toml").write_text("[profiles.big.defaults]\nenv = {SIZE = 'big'}")
    monkeypatch.setenv("ANYBATCH_CONFIG", str(here / "config.toml"))
    write_jobs(
        here / "jobs", [{"cmd": "echo $SIZE", "out": "size", "memroy": 1}, {"cmd": "exit 3 #\x1b[2J"}, {}]
    )
    (here / "results").write_text("old\n")
    ran = farm("-i", "jobs", "-o", "results", "-l", "log", "-p", "big")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "did you mean 'memory'" in ran.stderr
    assert [item["result"]["code"] for item in items((here / "results").read_text())] == [0, 3, None]
    assert words(here / "size") == ["big"]
    log = (here / "log").read_text()
    assert re.findall(r"(?m)^\[(\d)/3\]", log) == ["1", "2", "3"]
    assert "\x1b" not in log


def test_plain_text_from_a_pipe_in_packs():
    ran = farm("--pack", "3", "--max-running", "1", input="# a note\ntrue\ntrue\ntrue\n")
    assert (ran.returncode, states(ran.stdout)) == (0, ["succeeded"] * 3)
    assert len({item["result"]["engine_id"] for item in items(ran.stdout)}) == 1


def test_try_the_first_rows_and_then_run_the_rest(here):
    (here / "s.csv").write_text("Sample;note\n007;x\n$(touch boom) ';y\n")
    args = ["s.csv", "--cmd", "echo {sample} | tee -a log", "--stdout", "{note}.out"]
    dry = farm(*args, "--dry-run")
    assert "echo 007 |" in dry.stdout
    assert not Client("local").jobs()
    assert [item["sample"] for item in items(farm(*args, "--limit", "1").stdout)] == ["007"]
    assert states(farm(*args, "--resume", "--time", "1h").stdout) == ["succeeded"] * 2
    assert (here / "log").read_text() == "007\n$(touch boom) '\n"
    assert (here / "x.out").read_text() == "007\n"
    assert [job.spec.name for job in Client("local").jobs()] == ["echo"] * 2


def test_of_two_starts_at_once_one_is_refused(here):
    (here / "jobs").write_text(f"echo ran >> log; {WAIT}\n")
    both = [start("jobs", "--detach") for _ in range(2)]
    said = "".join(process.communicate()[1] for process in both)
    assert sorted(process.returncode for process in both) == [0, 2]
    assert "still has 1 open job: add --resume" in said
    (here / "results").write_text("precious")
    with open("jobs") as jobs:
        assert farm("-o", "results", stdin=jobs).returncode == 2
    assert (here / "results").read_text() == "precious"
    (here / "go").touch()
    assert states(farm("jobs", "--resume").stdout) == ["succeeded"]
    assert words(here / "log") == ["ran"]


@pytest.fixture
def running(here):
    jobs = [{"cmd": f"touch started; {WAIT}", "name": "a"}, {"cmd": "touch child", "after": "a"}]
    write_jobs(here / "jobs", jobs)
    # With --max-running only a client can send the child.
    with start("jobs", "--max-running", "1") as process:
        until((here / "started").exists)
        yield process
        process.kill()


def test_ctrl_c_cancels(running):
    running.send_signal(signal.SIGINT)
    assert states(running.communicate()[0]) == ["cancelled"] * 2
    assert running.returncode == -signal.SIGINT


def test_losing_the_terminal_leaves_the_keeper(running, here):
    running.stdout.close()
    running.stderr.close()
    running.send_signal(signal.SIGHUP)
    assert running.wait() == 129
    (here / "go").touch()
    until((here / "child").exists)


def test_a_terminal_gets_a_bar(here):
    (here / "jobs").write_text(f"false\n{WAIT}\n")
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with start("jobs", stderr=terminal, env=env) as process, open(screen, "rb", 0) as reader:
        os.close(terminal)
        shown = b""
        while not re.search(rb"1/2 .*1 failed.*1 running", shown):
            shown += reader.read(4096)
        (here / "go").touch()
        with contextlib.suppress(OSError):
            while more := reader.read(4096):
                shown += more
        assert states(process.communicate()[0]) == ["failed", "succeeded"]
    assert shown.rstrip().endswith(b"anybatch: 1 succeeded, 1 failed")
    assert b"[2/2]" not in shown


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("missing", "cannot read missing"),
        ("s.csv", "s.csv: this is a sheet"),
        ("steps.toml", "steps.toml: steps need a sheet"),
        ("bad.jsonl", "bad.jsonl, line 2: this is not JSON"),
        ("jobs -o ./jobs", "for both the jobs and -o"),
        ("jobs -o no/folder", "cannot write no/folder"),
        ("jobs --detach --fail-fast", "do not go together"),
        ("s.csv --steps steps.toml", "steps.toml, line 1: step a: memory"),
    ],
)
def test_refusals(here, args, message):
    (here / "jobs").write_text("true\n")
    (here / "s.csv").write_text("a\n1\n")
    (here / "bad.jsonl").write_text('{"cmd": "true"}\n{"cmd": true true}\n')
    (here / "steps.toml").write_text("[a]\ncmd = 'echo {a}'\nmemory = '4000'\n")
    ran = farm(*args.split())
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert message in ran.stderr
    assert not Client("local").jobs()


def workbook(text):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", text)
    return data.getvalue()


@pytest.mark.parametrize("pack", [workbook, gzip.compress])
@pytest.mark.parametrize("args", [[], ["--cmd", "echo {true}"], ["--encoding", "latin-1"]])
def test_a_file_that_is_no_text_runs_nothing(here, pack, args):
    (here / "jobs").write_bytes(pack(b"\ntrue\ntrue\n"))
    ran = farm("jobs", *args)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert "jobs, line " in ran.stderr
    assert "Save a workbook as CSV, and unpack a compressed file" in ran.stderr
    assert not Client("local").jobs()


@pytest.mark.parametrize(
    ("name", "pack", "cause"),
    [
        ("z.gz", gzip.compress, "compressed: unpack it, or pipe it in through zcat"),
        ("s.csv.bz2", bz2.compress, "compressed: unpack it, or pipe it in through bzcat"),
        ("z.xz", lzma.compress, "compressed: unpack it, or pipe it in through xzcat"),
        ("z.zip", workbook, "an archive: unpack it with unzip"),
        ("S.XLSX", workbook, "a workbook: save it as CSV"),
    ],
)
def test_the_name_of_a_file_that_is_no_text_gives_the_cause(here, name, pack, cause):
    (here / name).write_bytes(pack(b"true\n"))
    ran = farm(name)
    assert ran.returncode == 2
    assert ran.stderr.endswith(f"{name}: by its name, the file is {cause}\n")


def test_text_is_read_whatever_its_name(here):
    (here / "jobs.gz").write_text("true\n")
    assert states(farm("jobs.gz").stdout) == ["succeeded"]


def test_a_mark_overrides_a_named_encoding(here):
    (here / "s.csv").write_bytes("n,sample\r\n1,café\r\n".encode("utf-8-sig"))
    farm("s.csv", "--encoding", "cp1252", "--cmd", "touch {sample}.out")
    assert (here / "café.out").exists()


def test_a_named_encoding(here):
    (here / "s.csv").write_bytes("name\r\ncafé\r\n".encode("cp1252"))
    ran = farm("s.csv", "--cmd", "echo {name}", "--encoding", "cp1252")
    assert [item["name"] for item in items(ran.stdout)] == ["café"]
