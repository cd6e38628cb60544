"""A scheduler may signal a job's processes children first, so that the script hears of it last."""

import contextlib
import os
import signal
import subprocess
import time
from datetime import timedelta

from anybatch import Capabilities, Resources, script


def test_a_stop_that_comes_just_after_the_commands_end_is_in_the_record(tmp_path):
    capabilities = Capabilities(signal_delay=timedelta(minutes=5))
    fields = {"command": ["bash", "-c", "echo $$"]}
    out = tmp_path / "out"
    part = script.Part(0, "k3f9x2", 0, 1, fields, {}, str(tmp_path), "/dev/null", str(out), "")
    per_part, (text,) = script.part_files(script.elements([part], 1))
    (tmp_path / "0").mkdir()
    (tmp_path / "0" / "part0").write_text(text)
    (tmp_path / "vmstat").write_text("oom_kill 0\n")
    run = script.run_file(
        token="k3f9x2aaaaaa",
        bell="",
        resources=Resources(),
        capabilities=capabilities,
        inherited={},
        sender=(),
        restartable=False,
        pack=0,
        ticks=False,
        per_part=per_part,
    )
    (tmp_path / "run").write_text(run.replace(script.VMSTAT, str(tmp_path / "vmstat")))
    stub = script.stub(tmp_path, 1, capabilities)
    with subprocess.Popen(["bash", "-c", stub], start_new_session=True) as job:
        deadline = time.monotonic() + 60
        while not (out.exists() and (pid := out.read_text().strip()) and not os.path.exists(f"/proc/{pid}")):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        while job.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGTERM)
            time.sleep(0.2)
    end = (tmp_path / "0" / "0").read_text().splitlines()[-1].split()
    assert end[:2] == ["end", "0"]
    assert "stop=TERM" in end
    assert "ok" not in end
