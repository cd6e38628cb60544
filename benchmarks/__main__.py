import argparse
import contextlib
import os
import platform
import sys
from importlib.metadata import version

from testbeds import Testbed

from benchmarks import local, remote, resume, scale, slurm, startup, workers, workflow
from benchmarks.tools import scratch

ON_SLURM = {
    "submit": slurm.submit,
    "trivial": slurm.trivial,
    "workers": workers.trivial,
    "balance": workers.balance,
    "latency": slurm.latency,
    "idle": scale.idle,
    "queries": slurm.queries,
    "laptop": remote.laptop,
    "snakemake": workflow.snakemake,
}
ELSEWHERE = {
    "startup": startup.startup,
    "local": local.runners,
    "scale": scale.growth,
    "resume": resume.growth,
    "claims": workers.claims,
    "million": workers.million,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(ELSEWHERE | ON_SLURM)}")
names = parser.parse_args().names or [*ELSEWHERE, *ON_SLURM]
if unknown := set(names) - {*ELSEWHERE, *ON_SLURM}:
    parser.error(f"unknown benchmark: {', '.join(unknown)}")

peers = ", ".join(f"{name} {version(name)}" for name in ("submitit", "psij-python", "hyperqueue"))
print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {peers}\n")
print("| Work | Measured | Target | Met | Load before |\n|---|---|---|---|---|")
for table in (ELSEWHERE, ON_SLURM):
    chosen = [table[name] for name in names if name in table]
    needed = chosen and table is ON_SLURM
    with Testbed("slurm", EXTRA_CONF="MaxJobCount=500000") if needed else contextlib.nullcontext():
        for benchmark in chosen:
            load = os.getloadavg()[0]
            with scratch():
                for work, measured, target, met in benchmark():
                    print(f"| {work} | {measured} | {target} | {'yes' if met else '**no**'} | {load:.1f} |")
                    sys.stdout.flush()
