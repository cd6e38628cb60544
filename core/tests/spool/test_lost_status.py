"""Bash can lose a child's exit status when a trap interrupts `wait`, and would then wait for ever."""

import os
import signal
import subprocess
from datetime import timedelta

from anybatch import Capabilities, Resources
from anybatch._spool import script


def run_pack(folder, commands):
    """The last line of each job's record, as words."""
    parts = [
        script.Part(n, "k3f9x2", n, 1, {"command": command}, {}, str(folder), "/dev/null", "/dev/null", "")
        for n, command in enumerate(commands)
    ]
    per_part, (text,) = script.part_files(script.elements(parts, len(parts)))
    (folder / "0").mkdir()
    (folder / "0" / "part0").write_text(text)
    run = script.run_file(
        token="k3f9x2aaaaaa",
        bell="",
        resources=Resources(time=timedelta(hours=1)),
        capabilities=Capabilities(),
        inherited={},
        sender=(),
        restartable=False,
        pack=len(parts),
        ticks=False,
        per_part=per_part,
    )
    (folder / "run").write_text(run)
    with subprocess.Popen(
        ["bash", "-c", script.stub(folder, 1, Capabilities())], start_new_session=True
    ) as job:
        try:
            job.wait(120)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            raise
    return [(folder / "0" / str(n)).read_text().splitlines()[-1].split() for n in range(len(parts))]


def test_a_signal_at_the_commands_very_end_does_not_hang_the_script(tmp_path):
    ends = run_pack(tmp_path, [["sh", "-c", "sleep 0.01; kill -URG $PPID; exit 3"]] * 60)
    assert {end[0] for end in ends} == {"end"}


def test_a_pack_that_is_being_stopped_leaves_its_job_to_the_schedulers_word(tmp_path):
    # Slurm sends CONT to all, and then TERM to children first, so the command can end before the script's.
    ends = run_pack(tmp_path, [["sh", "-c", "kill -CONT $PPID; sleep 0.1"], ["true"]])
    assert "continued" in ends[0] and "more" not in ends[0]
    assert (tmp_path / "0" / "1").read_text().startswith("aside\n")


def test_the_script_gets_no_signal_of_its_own_while_nothing_is_due(tmp_path):
    # Stopped, the script shows every signal that it is sent as pending.
    pending = (
        f"kill -STOP $PPID; sleep 2.5; grep ShdPnd /proc/$PPID/status > {tmp_path}/seen; kill -CONT $PPID"
    )
    run_pack(tmp_path, [["sh", "-c", pending]])
    assert not int((tmp_path / "seen").read_text().split()[1], 16) & 1 << (signal.SIGURG - 1)
