"""The exit record's parser."""

from hypothesis import given
from hypothesis import strategies as st

from anybatch import ExitInfo, State
from anybatch._engine import verdict
from anybatch._spool import exit_record

tokens = [
    "start ",
    "end ",
    "note ",
    "0 ",
    "9" * 17,
    " ok",
    " plain",
    " .",
    "\n",
    "\n",
    "aside",
    "setup=",
    "0m0,5s ",
    "0m1.0s",
    "\0",
]


@given(st.lists(st.sampled_from(tokens) | st.text(max_size=2)).map("".join))
def test_any_text_is_a_record_and_success_needs_a_whole_end(text):
    info = verdict.decide(
        exit_record.parse(text), ExitInfo(State.SUCCEEDED, 0), {"command": "x"}, grace_over=True
    )
    assert info.state.ended
    assert info.state is not State.SUCCEEDED or " .\n" in text.replace("\0", "")
