import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import ConfigError, UnavailableError
from anybatch.testing import ReplayShell

ROWS = [
    {"argv": ["ask", "1"], "stdout": "waits"},
    {"argv": ["stop", "1"], "rc": 2, "stderr": "denied"},
    {"argv": ["ask", "1"], "stdout": "runs"},
]


def test_answers_in_order_and_keeps_the_calls():
    shell = ReplayShell(ROWS)
    assert shell.run(["ask", "1"], stdin="text").stdout == "waits"
    with pytest.raises(UnavailableError, match="stop exited with 2: denied"):
        shell.run(["stop", "1"])
    with pytest.raises(AssertionError, match="not run:\n  ask 1"):
        shell.assert_done()
    assert shell.run(["ask", "1"]).stdout == "runs"
    shell.assert_done()
    assert shell.calls[0].stdin == "text"
    with pytest.raises(AssertionError, match="no more"):
        shell.run(["ask", "1"])


def test_an_unexpected_command_is_shown_beside_the_expected_one():
    with pytest.raises(AssertionError, match="unexpected command:\n  ask 'a b'\nexpected:\n  ask 1"):
        ReplayShell(ROWS).run(["ask", "a b"])


def test_by_argv_the_last_answer_repeats():
    shell = ReplayShell(ROWS, match="argv")
    assert [shell.run(["ask", "1"]).stdout for _ in range(3)] == ["waits", "runs", "runs"]
    with pytest.raises(AssertionError, match="ask 2"):
        shell.run(["ask", "2"])


def test_by_program_arguments_are_free():
    shell = ReplayShell(ROWS, match="program")
    assert shell.run(["ask", "--all"]).stdout == "waits"
    with pytest.raises(AssertionError, match="stop 1"):
        shell.run(["ask", "--all"])


def test_no_code_is_a_time_out():
    with pytest.raises(UnavailableError, match="no answer"):
        ReplayShell([{"argv": ["ask"], "rc": None}]).run(["ask"], check=False)


def test_which_knows_the_recorded_programs():
    assert [ReplayShell(ROWS).which(name) for name in ("ask", "sh")] == [True, False]


def test_a_file_may_have_a_bom_crlf_and_blank_lines(tmp_path):
    path = tmp_path / "calls.jsonl"
    path.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)))
    assert ReplayShell(path).run(["ask", "1"]).stdout == "waits"


@given(st.binary())
def test_anything_else_is_refused(tmp_path, data):
    (tmp_path / "calls.jsonl").write_bytes(b"?" + data)
    with pytest.raises(ConfigError, match="line 1"):
        ReplayShell(tmp_path / "calls.jsonl")


def test_needs_no_pytest():
    code = "import sys; sys.modules['pytest'] = None; from anybatch.testing import ReplayShell"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
