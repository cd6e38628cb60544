"""Reading /proc and the queue's files, whatever they hold."""

import json

from hypothesis import example, given
from hypothesis import strategies as st

from anybatch import State
from anybatch_local._protocol import Result
from anybatch_local._supervisor.events import parse_events
from anybatch_local._supervisor.linux import _number_after, parse_stat
from anybatch_local._supervisor.processes import Process
from anybatch_local._supervisor.queue_store import read_archived


@given(st.binary(max_size=15))
def test_a_programs_name_cannot_confuse_the_table(name):
    found = parse_stat(b"41 (%s) S 7 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1234 99 0 0\n" % name)
    assert found == Process(
        41, start_time=1234, parent=7, group=8, session=9, zombie=False, rss=0, cpu_seconds=0
    )


@given(st.binary() | st.text("0123456789 ()Z-").map(str.encode))
def test_any_stat_gives_a_process_or_none_and_a_short_one_none(text):
    found = parse_stat(text)
    assert isinstance(found, Process | None)
    if len(text.split()) < 22:  # too few fields to be a row of the table
        assert found is None


@given(st.binary() | st.text('[]{},:"1a').map(str.encode))
@example(b'[1, [["failed", null, 3]]]')
def test_any_archive_gives_results_or_none(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ended").mkdir(exist_ok=True)
    (tmp_path / "ended" / "token").write_bytes(text)
    found = read_archived.__wrapped__("token")
    for result in found.results if found else ():
        assert isinstance(result, Result)
        if result.state in list(State):  # garbage gives no state: only a file that names one does
            assert f'"{result.state}"'.encode() in text


@given(st.binary() | st.text("0123456789 \0²-").map(str.encode))
def test_any_mark_gives_a_number_that_it_holds_or_none(text):
    found = _number_after(b"MARK=", b"MARK=" + text)
    assert found is None or (isinstance(found, int) and str(found).encode() in text)


@given(st.binary(), st.lists(st.text()), st.integers(0))
def test_a_cut_or_garbled_event_never_hides_the_next(noise, event, cut):
    line = json.dumps(event).encode()
    assert list(parse_events([noise, line[: cut % len(line)], line]))[-1] == event
