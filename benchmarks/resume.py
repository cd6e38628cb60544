"""`farm --resume` on a sheet whose jobs have all succeeded."""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.tools import run, scratch

_ANYBATCH = [sys.executable, "-m", "anybatch"]
_FARM = [
    *("farm", "-b", "local", "rows.csv", "--cmd", "cp in/{sample} out/{sample}", "--workers", "2"),
    *("--inputs", "in/{sample}", "--outputs", "out/{sample}", "-o", "results", "-l", "log"),
]


def _resume(size):
    """Its seconds, those of CPU time, and its peak memory in MB."""
    # Or only the larger sheet's files would have had the time to drop out of the page cache.
    subprocess.run("find . -type f -size +0 -exec cat {} + >/dev/null", shell=True, check=True)
    began = time.monotonic()
    with subprocess.Popen([*_ANYBATCH, *_FARM, "--resume"]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    took = time.monotonic() - began
    if status or f": {size:,} done before" not in Path("log").read_text().splitlines()[-2]:
        raise SystemExit("the resume did not keep every job")
    return took, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _two_resumes(size):
    """Nobody has seen the jobs end, so the first resume also reads every file."""
    with scratch():
        samples = [f"S{number}" for number in range(size)]
        Path("rows.csv").write_text("\n".join(["sample", *samples]))
        Path("in").mkdir()
        for sample in samples:
            Path("in", sample).write_text(sample)
        run(*_ANYBATCH, *_FARM, "--detach")
        run(*_ANYBATCH, "wait", "last")
        return _resume(size), _resume(size)


def growth():
    small, large = _two_resumes(20_000), _two_resumes(200_000)
    for which, (few, few_cpu, _), (many, cpu, memory) in zip(
        ("The first", "The second"), small, large, strict=True
    ):
        yield (
            f"{which} resume of 200,000 finished rows against 20,000",
            f"{many:.0f} s ({many / few:.1f}×, and {cpu / few_cpu:.1f}× the CPU time), {memory:.0f} MB",
            "at most 12×, 600 MB",
            many / few <= 12 and memory < 600,
        )
