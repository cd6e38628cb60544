"""Batches made by hand, and waiting."""

import secrets
import subprocess
from datetime import UTC, datetime

from tests.waiting import waiter

from anybatch import Batch, Handle, Transfer

HOSTILE = "a b&,%\"'$(x)$$(y)$ENV(HOME)\nqueue 2\né\\"


def make_batch(folder, body="true", *, transfer=False, size=1, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    token = fields.pop("token", "t" + secrets.token_hex(6)[1:])
    files = tuple(Transfer(folder / f"in.{n}", folder / f"out.{n}") for n in range(size * transfer))
    for transfer in files:
        transfer.send.mkdir()
    script = f"#!/bin/bash\nn=$ANYBATCH_CONDOR_INDEX\n{body}\n"
    return Batch(script=script, size=size, name=token, token=token, folder=folder, files=files, **fields)


def handles(batch, ids):
    return [Handle(native_id, batch.token, datetime.now(UTC), batch.folder) for native_id in ids]


def condor(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


until = waiter(180, pause=0.5)
