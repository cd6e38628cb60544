"""Bash can lose a child's exit status when a trap interrupts `wait`, and would then wait for ever."""

import os
import signal
import subprocess
from datetime import timedelta

from anybatch import Batch, Capabilities, Resources, Submitter
from anybatch._spool import group_folder, script
from anybatch._spool.layout import Streams
from anybatch._spool.protocol import BatchContents, JobToRun
from anybatch._spool.shared import SharedSpool


def run_pack(home, commands):
    """The last line of each job's record, as words."""
    folder = home / "batch"
    jobs = [
        JobToRun(
            slot=n,
            id="k3f9x2",
            index=n,
            attempt=1,
            fields={"command": command, "cwd": str(home)},
            env={},
            stdin=os.devnull,
            streams=Streams(os.devnull, os.devnull),
            log_folder=str(home),
            parents=(),
        )
        for n, command in enumerate(commands)
    ]
    batch = Batch(
        script=script.stub(folder, 1, Capabilities()), name="n", token="k3f9x2aaaaaa", folder=folder
    )
    spool = SharedSpool(
        str(folder), slots=len(jobs), pack=len(jobs), event_log=str(home / "bells" / "today"), witness="run"
    )
    variables = group_folder.of_submitter(Submitter(), (), inherited=False)
    spool.write(BatchContents(batch, Capabilities(), Resources(time=timedelta(hours=1)), variables, jobs))
    with subprocess.Popen(["bash", "-c", batch.script], start_new_session=True) as job:
        try:
            job.wait(120)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            raise
    return [(folder / "0" / str(n)).read_text().splitlines()[-1].split() for n in range(len(jobs))]


def test_a_signal_at_the_commands_very_end_does_not_hang_the_script(tmp_path):
    ends = run_pack(tmp_path, [["sh", "-c", "sleep 0.01; kill -URG $PPID; exit 3"]] * 60)
    assert {end[0] for end in ends} == {"end"}


def test_a_pack_that_is_being_stopped_leaves_its_job_to_the_schedulers_word(tmp_path):
    # Slurm sends CONT to all, and then TERM to children first, so the command can end before the script's.
    ends = run_pack(tmp_path, [["sh", "-c", "kill -CONT $PPID; sleep 0.1"], ["true"]])
    assert "continued" in ends[0] and "more" not in ends[0]
    assert (tmp_path / "batch" / "0" / "1").read_text().startswith("aside\n")


def test_the_script_gets_no_signal_of_its_own_while_nothing_is_due(tmp_path):
    # Stopped, the script shows every signal that it is sent as pending.
    pending = (
        f"kill -STOP $PPID; sleep 2.5; grep ShdPnd /proc/$PPID/status > {tmp_path}/seen; kill -CONT $PPID"
    )
    run_pack(tmp_path, [["sh", "-c", pending]])
    assert not int((tmp_path / "seen").read_text().split()[1], 16) & 1 << (signal.SIGURG - 1)
