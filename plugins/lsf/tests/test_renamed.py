"""A job whose name has lost its token: Volclava's recorded answers, with only the name changed."""

import json
import re
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from plugins.lsf.tests.helpers import RECORDINGS, backend, commands, said

from anybatch import Handle, UnavailableError


def recorded_job():
    """A job of the kit that both `bjobs -w` and `bjobs -l` show as pending, and those answers."""
    answers = {}
    for line in (RECORDINGS / "volclava-kit.jsonl").read_text().splitlines():
        row = json.loads(line)
        for call in row.get("calls", []):
            if call["argv"][0] == "bjobs" and "58" in call["argv"] and "PEND" in call.get("stdout", ""):
                answers.setdefault(call["argv"][1], call)
                (job,) = [each for each in row["args"]["handles"] if each["id"] == "58"]
    handle = Handle("58", job["token"], datetime.fromisoformat(job["submitted"]), Path(job["folder"]))
    renamed = {
        flag: call | {"stdout": call["stdout"].replace(f"{handle.token}-kit", "renamed")}
        for flag, call in answers.items()
    }
    return handle, renamed["-w"], renamed["-l"]


JOB, WIDE, LONG = recorded_job()
STALE = replace(JOB, token="zzzzzzzzzzzz", folder=Path("/spool/zzzzzzzzzzzz"))


def wrapped(row):
    """As IBM's LSF breaks its lines."""
    return row | {"stdout": re.sub(r"(.{58})(?=.)", r"\1\n" + " " * 21, row["stdout"])}


@pytest.mark.parametrize("long", [LONG, wrapped(LONG)])
def test_it_is_followed_and_cancelled(long):
    lsf, shell = backend(WIDE, long, WIDE, WIDE, long, said("bkill"))
    assert not lsf.monitor([JOB])[JOB].state.ended
    lsf.cancel([JOB])
    assert commands(shell)[-1] == "bkill 58"


def test_a_stranger_is_left_alone():
    lsf, shell = backend(WIDE, LONG, WIDE, LONG, WIDE)
    assert lsf.monitor([STALE]) == {}
    lsf.cancel([STALE])
    assert lsf.monitor([replace(STALE, submitted=JOB.submitted - timedelta(days=9))]) == {}
    shell.assert_done()


def test_half_an_answer_makes_no_stranger_of_it():
    lsf, _ = backend(WIDE, LONG | {"stdout": LONG["stdout"].partition("Command")[0]})
    with pytest.raises(UnavailableError):
        lsf.monitor([JOB])
