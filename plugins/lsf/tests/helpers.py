"""A backend on recorded answers. `recordings/commands` holds what Volclava 2.2 said to single commands."""

import json
import re
import shlex
from datetime import UTC, datetime
from pathlib import Path

from anybatch import Batch, Handle, Reply, Resources
from anybatch.testing import ReplayShell
from anybatch_lsf import LSF
from anybatch_lsf._site import Site

RECORDINGS = Path(__file__).parent / "recordings"
SUBMITTED = datetime(2026, 12, 25, 10, tzinfo=UTC)
TOKEN = "abcdefghijkl"

VOLCLAVA = Site("volclava", (2, 2), conf={})
OPENLAVA = Site("openlava", (4, 0), conf={})
LSF9 = Site("ibm", (9, 1, 3, 0), conf={})
LSF10 = Site("ibm", (10, 1, 0, 14), conf={})


def recorded(scenario, command=""):
    """The answers to the commands that start with these words, with or without `timeout` and `env`."""
    lines = (RECORDINGS / "commands" / f"{scenario}.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    for row in rows:
        while row["argv"][0] in ("timeout", "env"):
            row["argv"] = row["argv"][2:]
        if row["rc"] == 124:
            row["rc"] = None
    words = shlex.split(command)
    found = [row for row in rows if row["argv"][: len(words)] == words]
    assert found, f"{scenario} has no {command}"
    return found


def last(scenario, command):
    return recorded(scenario, command)[-1]


def said(program, stdout="", stderr="", rc=0):
    return {"argv": [program], "rc": rc, "stdout": stdout, "stderr": stderr}


def reply(row):
    return Reply(tuple(row["argv"]), row["rc"], row["stdout"], row["stderr"])


def backend(*rows, site=VOLCLAVA, **options):
    """A backend that knows its site already, and its shell."""
    shell = ReplayShell(rows, match="program")
    lsf = LSF(shell, **options)
    lsf._cluster._cached_site = site
    return lsf, shell


def handle(job, token):
    """The recorded jobs have plain names, which stand in for tokens."""
    return Handle(job, token, SUBMITTED, Path("/spool/b"))


HELD = handle("12", "held")


def showing(word):
    """A recorded row of job 12 with this state."""
    row = last("hold_stop_resume", "bjobs -w")
    return row | {"stdout": row["stdout"].replace("DONE ", f"{word:5}")}


def batch(*, resources=None, **fields):
    fields = {"name": TOKEN, "token": TOKEN, "folder": Path("/spool/b")} | fields
    return Batch(script="#!/bin/bash\ntrue\n", resources=Resources(**resources or {}), **fields)


def sent(site=VOLCLAVA, options=None, **fields):
    """The words of the `bsub` command."""
    return shlex.split(backend(site=site, **options or {})[0].preview(batch(**fields)))


def value(argv, flag):
    return argv[argv.index(flag) + 1]


def ends_named_in(text):
    """How often the text has one of LSF's words for a job that has ended, or that will never start."""
    words = r"\b(DONE|EXIT)\b|Done successfully|Exited\b|Completed <|never satisfied"
    return len(re.findall(words, text))


def commands(shell):
    return [" ".join(call.argv) for call in shell.calls]
