"""Real answers, by name, and a backend that is given them.

`recordings/*-answers.jsonl` hold single commands from OpenPBS 23.06.06 and Torque 6.1.3, named by their
scenario and step. `*-kit.jsonl` hold a sample of the hook calls of one run of the conformance kit.
"""

import functools
import json
from datetime import UTC, datetime
from pathlib import Path

from anybatch import Batch, Handle, Resources
from anybatch.testing import ReplayShell
from anybatch_pbs import PBS

RECORDINGS = Path(__file__).parent / "recordings"
VERSIONS = {"openpbs": "openpbs/version:0", "torque": "torque/version:0"}
TOKEN = "k3f9x2aaaaaa"


@functools.cache
def answers():
    return {
        f"{dialect}/{row['name']}": row
        for dialect in VERSIONS
        for row in map(json.loads, (RECORDINGS / f"{dialect}-answers.jsonl").read_text().splitlines())
    }


def row(name, **changes):
    return answers()[name] | changes


def replaying(*rows, dialect=None, **options):
    """A backend, and its shell. After the version, its commands get these answers in turn."""
    dialect = dialect or rows[0].partition("/")[0]
    rows = [row(one) if isinstance(one, str) else one for one in (VERSIONS[dialect], *rows)]
    shell = ReplayShell(rows, match="program")
    return PBS(shell, **options), shell


def sent(shell):
    return [list(call.argv) for call in shell.calls[1:]]


def handle(job, token=""):
    """The recorded jobs have no tokens in their names, and the empty one fits them all."""
    return Handle(job, token, datetime(2026, 1, 1, tzinfo=UTC), Path("/spool"))


def batch(**fields):
    wanted = {name: fields.pop(name) for name in list(fields) if name in Resources.__dataclass_fields__}
    usual = {"script": "#!/bin/bash\ntrue\n", "name": TOKEN, "token": TOKEN, "folder": Path("/spool")}
    return Batch(**usual | fields, resources=Resources(**wanted))


def status(job, *rows):
    return replaying(*rows)[0].monitor([handle(job)]).get(handle(job))


def end(job, *rows, dialect=None):
    return replaying(*rows, dialect=dialect)[0].exit_info([handle(job)]).get(handle(job))
