"""The exit record's parser."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from anybatch import ExitInfo, State
from anybatch._engine import verdict
from anybatch._spool.exit_record import Flag, Record, parse

FIELDS = {"command": "x"}
START = "start 1000000 n2\n0m0.001s 0m0.002s\n0m1.000s 0m0.500s\n"
TIMES = "0m0,004s 0m0,002s\n1m2,000s 0m0,750s\n"
SUCCESS = f"{START}{TIMES}end 0 3500000 ok .\n"


def test_a_whole_record():
    record = parse(f"{START}note output=1\nnote output=2\n{TIMES}end 143 3500000 stop=TERM late .\n")
    flags = {Flag.MISSING_OUTPUT: "1", Flag.STOP_SIGNAL: "TERM", Flag.OVERRAN: ""}
    assert record == Record(started=1, host="n2", code=143, ended=3.5, cpu_seconds=61.25, flags=flags)


def test_only_the_latest_run_counts():
    record = parse(f"{START}note warned\n{TIMES}end 143 2000000 stop=TERM .\nstart 5000000 n3\n")
    assert record == Record(started=5, host="n3")


def test_a_deferred_job_never_ran():
    record = parse(f"aside\n{TIMES}")
    assert record.deferred and record.never_ran and not record.revoked


def test_a_flag_from_a_later_release_is_left_out():
    assert parse(f"{START}note new=1\n{TIMES}end 0 3500000 newer oom .\n").flags == {Flag.OOM_KILL: ""}


@pytest.mark.parametrize("note", ["ok", "plain", "ok=1"])
def test_a_note_cannot_make_a_record_plain(note):
    assert not parse(f"{START}note {note}\n{TIMES}end 0 3500000 stop=TERM .\n").plain


def test_the_first_missing_output_is_the_one_named():
    record = parse(SUCCESS).with_missing_output(2).with_missing_output(3)
    assert record.flags[Flag.MISSING_OUTPUT] == "2"
    assert verdict.decide(record, None, FIELDS).state is State.FAILED


def assert_no_end(text):
    """The job counts as running. Even the scheduler's claim of a success does not make it one."""
    record = parse(text)
    assert record.code is None and not record.plain
    assert verdict.decide(record, None, FIELDS) is None
    assert verdict.decide(record, ExitInfo(State.SUCCEEDED, 0), FIELDS) is None
    late = verdict.decide(record, ExitInfo(State.SUCCEEDED, 0), FIELDS, grace_over=True)
    assert late.state.ended and late.state is not State.SUCCEEDED


def test_a_record_that_is_half_written_is_no_end():
    assert verdict.decide(parse(SUCCESS), None, FIELDS).state is State.SUCCEEDED
    for length in range(len(SUCCESS)):
        assert_no_end(SUCCESS[:length])
        assert_no_end(SUCCESS[:length].ljust(len(SUCCESS), "\0"))


PIECES = ["start ", "end ", "end 0 1", "note ", "aside", "0 ", "9" * 17, "0m0,5s ", "0m1.0s", "=", " ", " ."]
PIECES += ["\n", "\n", "\0", *Flag]
# The only two lines that may end a job. This is looser than the parser, and shares nothing with it.
ENDING_LINE = re.compile(r"^(end \d+ \d+( .*)? \.|note restart(=.*)?)\n", re.MULTILINE)
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join)
garbage = texts.filter(lambda text: not ENDING_LINE.search(text.replace("\0", "")))


@given(garbage)
@example("end 0 1 ok\n")
@example("end 0 ok .\n")
@example(" end 0 1 ok .\n")
@example("end 0 1 ok . \n")
@example("note end 0 1 ok .\nnote ok\n")
def test_garbage_never_gives_an_ended_state_or_a_success(text):
    assert_no_end(text)
    assert_no_end(START + text)
