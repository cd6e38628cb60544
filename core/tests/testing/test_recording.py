import functools
import json
import multiprocessing
import threading
import time
import xml.etree.ElementTree as ET
from datetime import UTC, datetime, timedelta

import pluggy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import (
    Batch,
    ConfigError,
    Handle,
    Resources,
    Shell,
    State,
    Status,
    UnavailableError,
    hookimpl,
    hookspecs,
)
from anybatch._plugins.recorder import Recorder, scrub
from anybatch.testing import ReplayShell, replay

NOW = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)


class Echo:
    """Remembers one answer, writes a file and reads another, as real backends do."""

    def __init__(self, shell, *, word="job"):
        self.shell, self.word = shell, word

    @functools.cached_property
    def version(self):
        return self.shell.run(["echo", "v1"]).stdout.strip()

    @hookimpl
    def submit(self, batch):
        (batch.folder / "script").write_text(batch.script)
        argv = ["echo", self.word, self.version, str(batch.resources.time), str(batch.folder)]
        return self.shell.run(argv, stdin=batch.script).stdout.split()[:1]

    @hookimpl
    def monitor(self, handles):
        since = handles[0].submitted.astimezone().strftime("%H:%M")
        self.shell.run(["echo", self.version, since])
        return {h: Status(State((h.folder / "state").read_text())) for h in handles}

    @hookimpl
    def cancel(self, handles):
        self.shell.run(["sh", "-c", "env; exit 1"])


def recorded(path, backend=Echo, prefix=()):
    recorder = Recorder(path)
    manager = pluggy.PluginManager("anybatch")
    manager.add_hookspecs(hookspecs)
    manager.register(backend(Shell(prefix, listener=recorder.listener)))
    manager.register(recorder)
    return manager.hook


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def handle(tmp_path):
    (folder := tmp_path / "a b%'").mkdir()
    (folder / "state").write_text("running")
    (folder / "environment").write_text("not for the recording")
    return Handle("job", "abcdefghijkl", NOW, folder)


@pytest.fixture
def path(tmp_path, handle):
    path = tmp_path / "calls.jsonl"
    hook = recorded(path)
    wanted = Resources(time=timedelta(minutes=2), hosts=("n1",))
    hook.submit(
        batch=Batch(script="true", name="n", token=handle.token, folder=handle.folder, resources=wanted)
    )
    for state in ("running", "running", "running", "failed"):
        (handle.folder / "state").write_text(state)
        hook.monitor(handles=[handle])
    recorded(path).monitor(handles=[handle])
    return path


def test_a_replay_needs_no_folder_and_leaves_none(path, handle):
    handle.folder.rename(handle.folder.with_name("gone"))
    assert replay(path, Echo) == 4
    assert not handle.folder.exists()


def test_repeated_polls_are_thinned(path):
    assert [row["hook"] for row in lines(path)] == ["submit", "monitor", "monitor", "monitor"]


def test_only_files_that_were_read_are_kept_and_the_file_is_private(path):
    assert "not for the recording" not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600


def test_replay_shell_reads_the_same_file(path):
    assert ReplayShell(path).run(["echo", "v1"]).stdout == "v1\n"


def test_another_command_fails(path):
    with pytest.raises(AssertionError, match=r"hook call 1 \(submit\): unexpected command:\n  echo task"):
        replay(path, Echo, word="task")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row.update(result=["other"]), "the outcome differs"),
        (lambda row: row["calls"][1].update(stdin="false"), "the input of echo differs"),
        (lambda row: row["calls"].append({"argv": ["more"]}), "not run:\n  more"),
    ],
)
def test_any_other_difference_fails(path, change, message):
    rows = lines(path)
    change(rows[0])
    with pytest.raises(AssertionError, match=message):
        replay(rows, Echo)


def test_a_replay_runs_in_the_recorded_zone(tmp_path, handle):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        recorded(tmp_path / "calls").monitor(handles=[handle])
    time.tzset()
    assert "08:34" in (tmp_path / "calls").read_text()
    assert replay(tmp_path / "calls", Echo) == 1


def test_errors_are_replayed_and_hold_no_environment(tmp_path, handle, monkeypatch):
    monkeypatch.setenv("ZZ_PLAIN", "two\nlines-4f1c")
    with pytest.raises(UnavailableError):
        recorded(tmp_path / "calls").cancel(handles=[handle])
    assert "4f1c" not in (tmp_path / "calls").read_text()
    assert replay(tmp_path / "calls", Echo) == 1


def poll_many(path, handle):
    hook = recorded(path)

    def poll(thread):
        for n in range(3):
            hook.monitor(handles=[Handle(f"{thread}.{n}" * 5000, handle.token, NOW, handle.folder)])

    threads = [threading.Thread(target=poll, args=[n]) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_threads_and_processes_share_a_file(tmp_path, handle):
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=poll_many, args=[tmp_path / "calls", handle]) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert replay(tmp_path / "calls", Echo) == 27


def test_a_file_that_cannot_be_written(tmp_path, handle):
    with pytest.raises(ConfigError, match="cannot record to"):
        Recorder(tmp_path / "missing" / "calls")
    hook = recorded(tmp_path / "calls")
    (tmp_path / "calls").unlink()
    (tmp_path / "calls").mkdir()
    assert hook.monitor(handles=[handle]) == {handle: Status(State.RUNNING)}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"argv": ["ask"]}], "no hook calls"),
        ([{"hook": "submit", "calls": []}], "would reach its scheduler"),
        ([{"hook": "submit", "calls": [{"argv": ["a"]}]}], "cannot read"),
        (
            [{"hook": "find", "args": {}, "calls": [{"argv": ["a"]}], "files": {"/../a": ""}}],
            "plain absolute",
        ),
    ],
)
def test_what_cannot_be_replayed_is_refused(rows, message):
    with pytest.raises(ConfigError, match=message):
        replay(rows, Echo)


def test_recorded_variable_lists_are_emptied_and_still_parse(shared):
    seen = 0
    for file in shared.glob("recordings/pbs/*/*.jsonl"):
        for text in (row["stdout"] for row in lines(file) if "Variable_List" in row["stdout"]):
            seen += 1
            clean = scrub(text)
            assert "PBS_O_" not in clean, file
            for field in ("job_state", "etime", "Job Id"):
                assert (field in clean) == (field in text), file
            if text.startswith("<"):
                ET.fromstring("<all>" + clean.replace('<?xml version="1.0"?>', "") + "</all>")
            elif text.startswith("{") and "json" not in file.name and "odd" not in file.name:
                json.loads(clean)
    assert seen


@given(st.text())
def test_any_value_leaves_a_json_answer(value):
    job = {"Variable_List": {"A": f"4f1c{value}"}, "Environment": f"A=4f1c{value}", "state": "R"}
    for indent in (None, 4):
        clean = json.loads(scrub(json.dumps(job, indent=indent)))
        assert clean == {"Variable_List": {}, "Environment": "", "state": "R"}


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("env_list:   A=b,C=d\ne\nscript_file:   x\n", "env_list:   A=0\nscript_file:   x\n"),
        ("<JB_env_list><a>b</a></JB_env_list><c/>", "<JB_env_list></JB_env_list><c/>"),
        ('Environment = "A=b"\nJobStatus = 2\n', 'Environment = ""\nJobStatus = 2\n'),
        ("denied for 4f1c4f1c", "denied for xxxxxxxx"),
        ("1 RUNNING", "1 RUNNING"),
    ],
)
def test_other_echoes(monkeypatch, text, clean):
    monkeypatch.setenv("API_TOKEN", "4f1c4f1c")
    monkeypatch.setenv("MODE", "RUNNING")
    assert scrub(text) == clean


def test_looking_for_a_program_behind_a_prefix_replays(tmp_path, handle):
    class Looks(Echo):
        @hookimpl
        def cancel(self, handles):
            for program in filter(self.shell.which, ["no-such-program", "true"]):
                self.shell.run([program])

    path = tmp_path / "calls.jsonl"
    recorded(path, Looks, prefix=["sh", "-c", 'eval "$*"', "far"]).cancel(handles=[handle])
    assert [call["rc"] for call in lines(path)[0]["calls"]] == [1, 0, 0]
    assert replay(path, Looks) == 1


def test_an_option_that_is_named_like_a_secret_is_masked(tmp_path):
    options = {"api_key": "hunter2hunter2", "auth": {"user": "a-long-name"}, "project": "astronomy"}
    recorder = Recorder(tmp_path / "calls.jsonl", options)
    Shell(listener=recorder.listener).run(["echo", "hunter2hunter2", "a-long-name", "astronomy"])
    text = (tmp_path / "calls.jsonl").read_text()
    assert "astronomy" in text
    assert "hunter2" not in text and "a-long-name" not in text


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        ('{"envs":{"PLAIN":"a}\\"hunter2"},"token":"k3f9x2abcdef"}', '{"envs":{},"token":"k3f9x2abcdef"}'),
        ('{"job_env": ["A=hunter2]", "B=c"], "id": 7}', '{"job_env": [], "id": 7}'),
        ('{"environment": {"PLAIN": "hunter2, and cut o', '{"environment": {'),
        (
            "7 running MY_API_TOKEN=hunter2hunter2 NODE=a-long-name",
            f"7 running MY_API_TOKEN={'x' * 14} NODE=a-long-name",
        ),
    ],
)
def test_another_jobs_variables_are_left_out_of_an_unknown_schedulers_answer(answer, kept):
    assert scrub(answer) == kept
