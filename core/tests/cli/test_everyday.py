"""`logs` of a group, `status --since`, `clean ID` and `update`."""

import tempfile
from unittest import mock

from core.tests.cli.helpers import GATE
from hypothesis import given
from hypothesis import strategies as st

from anybatch.cli._output import file_copy

NOISY = (
    "printf 'a\\nb\\nout%s' $ANYBATCH_INDEX; ((ANYBATCH_INDEX != 2)) || echo oops >&2; ((ANYBATCH_INDEX < 2))"
)


def test_logs_status_and_clean_of_a_group(cli):
    other = cli("submit", "--name", "parts-old", "--", "true").id
    group = cli("submit", "--name", "parts", "--array", "1-3", "--shell", NOISY).id
    explained = cli("wait", "parts*").out
    assert "| oops" in explained
    assert "| out3" in explained
    assert "| out2" not in explained

    lines = cli("logs", group, "--failed", "--tail", "1").out.splitlines()
    assert lines[1::2] == ["out2", "oops", "out3"]
    assert [line.split()[1] for line in lines[::2]] == [f"{group}.2", f"{group}.2", f"{group}.3"]
    assert cli("logs", "parts", "--stdout").out.count("a\nb\nout") == 3
    assert cli("logs", f"{group}.1", "-n", "2").out == "b\nout1"
    assert "no job has failed" in cli("logs", other, "--failed").err
    assert "is for one job" in cli("logs", group, "-f").err

    assert len(cli("status", "--since", "1h", "--json").objects) == 4
    assert cli("status", "--since", "2999-01-01", "--json").objects == []
    assert "such as 12h" in cli("status", "--since", "tuesday").err
    again = cli("submit", "--name", "parts-old", "--", "true").id
    assert [job["id"] for job in cli("status", "*-old", "--json").objects] == [again]
    assert [job["id"] for job in cli("status", "*-old", "--since", "1h", "--json").objects] == [other, again]

    cli("retry", f"{group}.3")
    cli("wait", "parts", again)
    assert f"name {group}" in cli("clean", f"{group}.3").err
    assert cli("clean", "parts").out == "removed 4 jobs\n"
    assert [job["id"] for job in cli("status", "--all", "--json").objects] == [other, again]


def test_update_by_the_schedulers_id(cli):
    parent = cli("submit", "--shell", GATE).id
    child = cli("submit", "--after", parent, "--", "true").id
    (before,) = cli("status", child, "--json").objects
    assert "updated 1 job" in cli("update", before["native_id"], "--time", "7m").err
    assert "kept 1 pending" in cli("clean", child).err
    open("gate", "w").close()
    assert cli("wait", child).status == 0
    assert "time 7m" in cli("info", before["native_id"]).out
    late = cli("update", child, "--time", "8m")
    assert (late.status, "left alone: 1 succeeded" in late.err) == (1, True)


@given(st.text("a\n", max_size=30), st.integers(0, 5), st.integers(1, 7))
def test_the_tail_starts_at_a_line(text, lines, chunk):
    with tempfile.TemporaryFile(buffering=0) as file, mock.patch.object(file_copy, "_CHUNK_BYTES", chunk):
        file.write(text.encode())
        start = file_copy._start_of_last_lines(file.fileno(), len(text), lines)
    assert text[start:] == "".join(text.splitlines(keepends=True)[-lines:] if lines else [])
