"""A Snakemake workflow of 200 samples, for the long runs and the benchmark."""

import os
import subprocess
import sys
from pathlib import Path

SAMPLES = 200
_SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", Path(__file__).with_name("Snakefile")]


def prepare():
    """Every job starts Snakemake, which is to run from bytecode as an installed package does."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run([*_SNAKEMAKE, "--version"], check=True, stdout=subprocess.DEVNULL)


def start(executor, *words, samples=SAMPLES, **config):
    """Start it in the working folder. Its output goes to snakemake.log."""
    Path("runs").mkdir()
    settings = [f"{name}={value}" for name, value in {"samples": samples, **config}.items()]
    argv = [*_SNAKEMAKE, "--executor", executor, "--jobs", str(samples), *words, "--config", *settings]
    with open("snakemake.log", "w") as log:
        return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def finish(snakemake, *, samples=SAMPLES, repeated=()):
    """Wait for it, and check that the result is whole and that all jobs but the `repeated` ran once."""
    if snakemake.wait():
        raise SystemExit(f"Snakemake failed:\n{Path('snakemake.log').read_text()[-3000:]}")
    if Path("merged").read_text().split() != [f"S{number:03}" for number in range(samples)]:
        raise SystemExit("the merged file is wrong")
    runs = {path.name: path.stat().st_size for path in Path("runs").iterdir()}
    again = {name: count for name, count in runs.items() if count > 1}
    if len(runs) != 2 * samples + 1 or again != dict.fromkeys(repeated, 2):
        raise SystemExit(f"{len(runs)} jobs ran, and these more than once: {again}")
