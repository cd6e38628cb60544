"""Batches made by hand, waiting, and changes to a private pool."""

import contextlib
import os
import secrets
import signal
import subprocess
from datetime import UTC, datetime
from pathlib import Path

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
_soon = waiter(180, pause=0.1)


def ends(backend, group):
    until(lambda: not backend.monitor(group))
    found = backend.exit_info(group)
    return [found[handle] for handle in group]


def _schedd_setting(name):
    """Empty if the schedd does not tell."""
    return subprocess.run(
        ["condor_config_val", "-schedd", name], capture_output=True, text=True
    ).stdout.strip()


@contextlib.contextmanager
def configured(*lines):
    """Add lines to a private pool's configuration for a while. A signal needs no right that they deny."""
    config = Path(os.environ["CONDOR_CONFIG"])
    before = config.read_text()

    def load(text):
        config.write_text(text)
        os.kill(int(config.with_name("master.pid").read_text()), signal.SIGHUP)

    load(before + "\n".join(["TESTBED_CHANGED = yes", *lines, ""]))
    try:
        _soon(lambda: _schedd_setting("TESTBED_CHANGED") == "yes" or not _schedd_setting("UID_DOMAIN"))
        yield
    finally:
        load(before)
        _soon(lambda: _schedd_setting("UID_DOMAIN") and _schedd_setting("TESTBED_CHANGED") != "yes")
