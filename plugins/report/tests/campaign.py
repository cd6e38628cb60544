"""A made-up campaign of any size, as values."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from anybatch import ExitInfo, Resources, Snapshot, State, Usage
from anybatch_report import _figures
from anybatch_report._attempts import gather

START = datetime(2030, 1, 1, tzinfo=UTC)
G = 2**30


def job(
    state="succeeded",
    *,
    name="align",
    wait=10,
    wall=100,
    cpu=150,
    memory=G,
    reason=None,
    host="n1",
    id="a1aaaa",
    **more,
):
    started = START + timedelta(seconds=wait)
    info = ExitInfo(
        State(state),
        None,
        None,
        reason,
        host,
        started,
        started + timedelta(seconds=wall),
        Usage(wall, cpu, memory),
    )
    snapshot = Snapshot(
        id=id,
        name=name,
        key=None,
        backend="x",
        native_id=None,
        state=info.state,
        reason=reason,
        info=info,
        host=host,
        submitted=START,
        started=started,
        attempts=1,
        resources=Resources(cpus=8, memory=16 * G, time=timedelta(hours=4)),
        stdout=Path(),
        stderr=Path(),
    )
    return replace(snapshot, **more)


def summed(jobs):
    runs, waits = gather(jobs, jobs)
    return _figures.report(jobs, runs, waits), runs, waits


def campaign(size):
    dice = random.Random(1)
    ends = {
        "succeeded": None,
        "failed": "exited with code 1 on n7",
        "timeout": "stopped at its 4h limit on n7",
    }
    for n in range(size):
        (state,) = dice.choices(list(ends), [96, 3, 0.3])
        wall = 14400 if state == "timeout" else dice.lognormvariate(7, 0.5)
        used = {"wall": wall, "cpu": wall * dice.uniform(2, 4), "memory": int(dice.lognormvariate(21.5, 0.4))}
        name = ["align", "sort", "call"][n * 3 // size]
        yield job(
            state,
            name=name,
            wait=n * 2 + dice.random() * 900,
            reason=ends[state],
            host="n7",
            id=f"a1aaaa.{n}",
            **used,
        )
