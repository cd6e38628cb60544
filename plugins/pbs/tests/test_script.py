"""The lines that we add to a script, run by bash."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plugins.pbs.tests.helpers import batch, handle, replaying, row, sent

from anybatch import ConfigError
from anybatch_pbs import _script


@contextlib.contextmanager
def running(folder, body):
    """As PBS runs it: below a shell, in a session of its own that is killed in the end."""
    text = _script.text(batch(folder=folder, script=f"#!/bin/bash\n{body}\n"))
    assert text.isascii()
    environment = os.environ | {"PBS_JOBID": "29[1].pbs01"}
    argv = ["bash", "-c", 'bash -c "$0"; exit $?', text]
    with subprocess.Popen(argv, env=environment, start_new_session=True) as shell:
        try:
            yield shell
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def log_becomes(folder, text):
    deadline = time.monotonic() + 60
    while not (folder / "log").exists() or (folder / "log").read_text() != text:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@settings(max_examples=40)
@given(st.binary(max_size=30).filter(lambda name: b"/" not in name and b"\0" not in name))
def test_the_log_may_be_in_a_folder_of_any_name(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("log") / os.fsdecode(b"x" + name)
    folder.mkdir()
    with running(folder, "echo out; echo err >&2; wait") as shell:
        assert shell.wait(60) == 0
    assert (folder / "log").read_text() == "out\nerr\n"


def test_a_node_that_cannot_reach_the_spool_says_so(tmp_path):
    with running(tmp_path / "absent", "true") as shell:
        code = shell.wait(60)
    answer = row("openpbs/exit_3:1")["stdout"].replace('"Exit_status":3', f'"Exit_status":{code}')
    backend, _ = replaying(row("openpbs/exit_3:1", stdout=answer), dialect="openpbs")
    assert "spool_dir" in backend.exit_info([handle("3.pbs01")])[handle("3.pbs01")].reason


def test_signals_reach_the_script_and_spare_the_shell_above_it(tmp_path):
    job = dataclasses.replace(handle("29[1].pbs01"), folder=tmp_path)
    body = "trap 'echo one' USR1; trap 'echo two; exit 7' USR2; echo ready; while :; do sleep 60 & wait; done"
    with running(tmp_path, body) as login:
        for name, log in [("USR1", "ready\n"), ("USR2", "ready\none\n")]:
            log_becomes(tmp_path, log)
            backend, shell = replaying("openpbs/array_throttle:1", "openpbs/signal:11")
            backend.control([job], "signal", name)
            *command, rung, target = sent(shell)[-1]
            assert (command, target) == (["qsig", "-s"], job.id)
            os.killpg(login.pid, signal.Signals[rung])
        assert login.wait(60) == 7
    assert (tmp_path / "log").read_text() == "ready\none\ntwo\n"


def test_a_signal_that_no_script_can_pass_on_goes_to_the_whole_job():
    backend, shell = replaying("openpbs/array_throttle:1", "openpbs/signal:11")
    backend.control([handle("29[1].pbs01")], "signal", "KILL")
    assert sent(shell)[-1] == ["qsig", "-s", "SIGKILL", "29[1].pbs01"]


def test_a_signal_with_the_spool_gone(tmp_path):
    job = dataclasses.replace(handle("29[1].pbs01"), folder=tmp_path / "absent")
    with pytest.raises(ConfigError, match="cannot write"):
        replaying("openpbs/array_throttle:1")[0].control([job], "signal", "USR1")
