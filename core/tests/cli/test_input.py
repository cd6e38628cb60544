import contextlib
import dataclasses
import os
import subprocess
import sys
import unicodedata
from collections import Counter

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from anybatch import Client, JobSpec, SpecError, State
from anybatch.cli import _options, _typed_fields, job_options, safe_text
from anybatch.cli._commands.doctor import folders
from anybatch.cli._commands.status import parse_states
from anybatch.cli._commands.submit import parse_array
from anybatch.cli._output import failures, states, table
from anybatch.cli._output.rows import Row


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("staus", "did you mean 'status'?"),
        ("-b local run true", "options follow the command"),
        ("run", "no command"),
        ("run --shell echo hi", "whole line in quotes"),
        ("run --memroy 4G true", "--memory"),
        ("run -b locl true", "did you mean 'local'?"),
        ("run -p gpu true", "--queue gpu"),
        ("run -m 4000 true", "write '4000M' or '4000G'"),
        ("run -t 10:00 true", "ambiguous"),
        ("run -c many true", "cpus must be a whole number"),
        ("run -c 99999 true", "CPUs"),
        ("run --disk 1G true", "cannot express disk"),
        ("run --cwd nowhere true", "nowhere does not exist"),
        ("run --env NOT_SET_ANYWHERE true", "NAME=VALUE"),
        ("run --prefix ' true", "no closing quotation"),
        ("run --native={ true", "valid JSON"),
        ("run --after z9zzzz true", "no job has the id"),
        ("submit --array 5-1 true", "backwards"),
        ("submit --array 1-99999999999999 true", "more than 1,000,000"),
        ("submit --array 1-3,2 true", "twice"),
        ("submit --array 1-3%0 true", "cannot be read"),
        ("submit --array 1-3%2 --max-running 1 true", "disagree"),
        ("submit --array 1-3 --stdout out true", "two jobs would write"),
        ("submit --pack 2 true", "add --array"),
        ("status 12345", "no job has the id"),
        ("status --state runing", "did you mean 'running'?"),
        ("status --watch --json", "wait --json"),
        ("wait", "say which jobs"),
        ("wait --all --timeout 10:00", "ambiguous"),
        ("clean --older-than 30", "write '30s'"),
        ("submit -J align true", "use --name"),
        ("submit --wrap=hostname", "use --shell"),
        ("run --array 1-3 true", "anybatch submit --array"),
        ("run --workers 2 true", "anybatch submit --workers"),
        ("cancel last --all", "not both"),
        ("logs last", "nothing has been submitted"),
        ("clean --older-than soon", "not a duration"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, line, message):
    result = cli(*line.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert Client().jobs() == []


@pytest.mark.parametrize("setting", ["spool_dir", "state_dir"])
def test_a_folder_that_cannot_be_written(cli, monkeypatch, setting):
    monkeypatch.setenv(f"ANYBATCH_{setting.upper()}", os.devnull + "/folder")
    result = cli("submit", "true")
    assert (result.status, f"set {setting}" in result.err) == (2, True)


def test_every_field_is_a_flag():
    assert {*_typed_fields.FLAGS, "command"} == {field.name for field in dataclasses.fields(JobSpec)}


def test_flags_become_fields(monkeypatch):
    monkeypatch.setenv("ANYBATCH_BACKEND", "local")
    monkeypatch.setenv("HERE", "a=b")
    command = click.command()(job_options(lambda fields: fields))
    words = ["--mem=1G", "--partition", "q", "--gpus", "a100:4", "--no-inherit-env", "--hosts", "a,b"]
    words += ["--env", "HERE", "--env", "E=", "--prefix", "env 'A=b c'", "--native=--qos=high", "--native=-x"]
    words += ["--after", "a1aaaa,b2bbbb.3", "--after-any", "a name, with a comma", "--retry-on", "timeout"]
    assert command.main(words, standalone_mode=False) == {
        "memory": 1 << 30,
        "queue": "q",
        "gpus": 4,
        "gpu_type": "a100",
        "inherit_env": False,
        "hosts": ("a", "b"),
        "env": {"HERE": "a=b", "E": ""},
        "prefix": ("env", "A=b c"),
        "native": {"local": ["--qos=high", "-x"]},
        "after": ("a1aaaa", "b2bbbb.3"),
        "after_any": ("a name, with a comma",),
        "retry_on": (State.TIMEOUT,),
    }
    assert command.main([], standalone_mode=False) == {}


typed = st.text(max_size=8) | st.text("a1 ,=.:'\"\\[]{}s0\udc80", max_size=8)


@given(st.lists(typed, min_size=1, max_size=2))
def test_any_flag_is_read_or_refused(values):
    for name, flag in _typed_fields.FLAGS.items():
        with contextlib.suppress(SpecError):
            value = values if flag.repeatable else values[0]
            value = flag.parse(value) if flag.parse else value
            assert JobSpec("true", **{name: {"local": value} if name == "native" else value}).command
    with contextlib.suppress(SpecError):
        assert set(parse_states(values)) <= set(State)
    with contextlib.suppress(SpecError):
        assert _options.seconds(values[0], "--timeout", plain=True) >= 0


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("0d", 0), ("90", 90), ("0.5", 0.5), ("2m", 120)])
def test_a_timeout_may_be_zero_or_plain_seconds(text, seconds):
    assert _options.seconds(text, "--timeout", plain=True) == seconds


@given(st.binary(max_size=3000) | st.text("/ \n\r\\047,x").map(str.encode))
def test_any_file_gives_a_tail_and_a_mount(tmp_path, data):
    (file := tmp_path / "file").write_bytes(data)
    assert len(failures.last_lines(file)) <= 5
    assert isinstance(folders.mount_of(tmp_path, str(file))[0], str)


@given(st.text() | st.text("日a\x1b"), st.sampled_from(State), st.integers(30, 120))
def test_a_table_fits_any_terminal(name, state, width):
    lines = [
        Row("k3f9x2.1234", name, "htcondor", state, 90061, "stopped at its 10m limit on n2"),
        Row("k3f9x2", name, "local", state, None, f"9 jobs: 9 {state}", Counter({state: 9})),
    ]
    shown = [click.unstyle(line) for line in table.lines(lines, width)]
    assert max(map(cell_len, shown)) <= width
    assert shown[1].startswith("k3f9x2.1234") and state in shown[1]


@given(st.text() | st.text("0123,-:% ", max_size=9))
def test_any_array_is_read_or_refused(text):
    with contextlib.suppress(SpecError):
        indices, throttle = parse_array(text)
        assert 0 < len(indices) == len(set(indices))
        assert throttle is None or throttle > 0


@given(st.integers(0, 10**9), st.integers(0, 200), st.integers(1, 9), st.integers(1, 99))
def test_an_array_includes_both_ends(first, length, step, throttle):
    wanted = list(range(first, first + length + 1, step))
    assert parse_array(f"{first}-{first + length}:{step}%{throttle}") == (wanted, throttle)


@given(st.text(st.characters(exclude_categories=())) | st.text("\x1b\x9b\r\u202e\udc80a"))
def test_safe_text_has_no_control_codes(text):
    shown = safe_text(text)
    assert not {unicodedata.category(character) for character in shown} & {"Cc", "Cs", "Zl", "Zp"}
    assert "\u202e" not in shown
    assert shown == text or not text.isprintable()


@given(st.dictionaries(st.sampled_from(State), st.integers(1, 10**6), min_size=1))
def test_a_bar_keeps_its_width_and_shows_every_state(counts):
    drawn = states.bar(Counter(counts), 16)
    assert len(click.unstyle(drawn)) == 16
    assert len([part for part in drawn.split("\x1b[0m") if click.unstyle(part)]) == len(counts)


def test_a_large_group_is_summed_up_without_loading_its_jobs(cli, monkeypatch):
    client = Client()
    client.submit_many([JobSpec(None, name=name) for name in "ab"] * 5000)
    monkeypatch.setattr("anybatch._client.snapshots.Snapshot", None)
    _, row = cli("status", "last").out.splitlines()
    assert " a, ... " in row
    assert row.endswith("10,000 jobs: 10,000 succeeded")


def test_status_imports_only_what_it_needs(cli):
    cli("run", "true")
    code = "import sys, anybatch.cli as c\ntry: c.main(['status'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "anybatch.cli._commands.status" in loaded
    assert not {"rich", "structlog", "stevedore", "importlib_metadata", "anybatch.cli._commands.run"} & set(
        loaded
    )


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("status ", ["last", "GROUP"]),
        ("logs GROUP.1", ["GROUP.1", "GROUP.10"]),
        ("run --after la", ["last"]),
        ("run -b loc", ["local"]),
        ("submit -p ", ["big", "gpu"]),
        ("status --state out", ["out_of_memory"]),
        ("canc", ["cancel"]),
    ],
)
def test_completion(cli, configure, monkeypatch, line, offered):
    configure("[profiles.gpu]\n[profiles.big]")
    group = Client().submit_many([JobSpec(None)] * 11)[0].id.partition(".")[0]
    monkeypatch.setenv("_ANYBATCH_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", "anybatch " + line.replace("GROUP", group))
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ") + 1))
    assert cli().out.replace(group, "GROUP").split() == [f"plain,{word}" for word in offered]


def test_the_completion_script_loads(cli):
    script = cli("completion", "bash").out + "\ncomplete -p anybatch"
    assert "anybatch" in subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout
