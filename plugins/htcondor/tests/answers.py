"""HTCondor's recorded answers. Those in data/ are of 23.9.6, except for refusals.json, of 25.14.1."""

import json
from pathlib import Path

from anybatch.testing import ReplayShell
from anybatch_htcondor import HTCondor

DATA = Path(__file__).with_name("data")
REPLIES = json.loads((DATA / "replies.json").read_text())
REFUSALS = json.loads((DATA / "refusals.json").read_text())
EVENTS = (DATA / "events").read_text()
[HELD] = json.loads(REPLIES["held"]["stdout"])
[IDLE] = json.loads(REPLIES["idle"]["stdout"])
NO_JOBS = [("condor_q", {}), ("condor_q", "empty xml")]


def answering(*calls):
    rows = [
        {"argv": [program], **(REPLIES[reply] if isinstance(reply, str) else reply)}
        for program, reply in calls
    ]
    return HTCondor(ReplayShell(rows, match="program"))


def cuts(text):
    return [text[:end] for end in range(len(text))]
