"""The long run: `python -m tests.faults [--seed N] [SCENARIO...]`. Needs root."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from testbeds import Testbed
from tests.faults import oracle, run

SECONDS = 660  # what has not ended this long after the start of its scenario has hung
AT_ONCE = 10  # scenarios: more would starve each other on two cores
USERS = (
    "restored_journal deleted_journal purged_spool clean_and_retry stopped_clients stopped_keepers "
    "two_configurations locks_do_not_hold slow_files"
)
WORKERS = "workers_killed workers_cancelled workers_suspended workers_timed_out workers_on_slow_files"
SCENARIOS = [
    f"{backend}.{function}"
    for backend, functions in {
        "slurm": "random_kills lost_answers bad_answers banners hanging_submit crowd keeper_killed "
        f"wrong_clock node_clock late_records deleted_spool cancelled_from_outside {USERS} "
        f"{WORKERS} {' '.join(run.PRIVATE)}",
        "local": f"random_kills crowd keeper_killed supervisor_killed wrong_clock {USERS}",
        "sge": "random_kills lost_answers bad_answers",
        "htcondor": "random_kills lost_answers bad_answers",
    }.items()
    for function in functions.split()
]


def shared_clusters(names):
    pairs = (name.split(".") for name in names)
    return {backend for backend, function in pairs if backend != "local" and function not in run.PRIVATE}


def play(name, folder, seed):
    """Run one scenario, print what it found, and return its tally."""
    tally = run.result(name, folder, run.start(name, folder, seed, quick=False, seconds=SECONDS))
    faults = sum(tally["faults"].values())
    lines = [f"{name}: {tally['jobs']} jobs, {faults} faults, {tally.get('seconds')} s"]
    lines += [*map(": ".join, tally["problems"][:10]), *tally["complaints"]]
    print("\n    ".join(lines), flush=True)
    return tally


def report(tallies):
    """Print the totals, and return whether all was well."""
    jobs, unpacked, faults, states, problems = Counter(), Counter(), {}, Counter(), Counter()
    for name, tally in tallies.items():
        backend = name.partition(".")[0]
        jobs[backend] += tally["jobs"]
        unpacked[backend] += tally["unpacked"]
        states.update(tally["states"])
        problems.update(problem for problem, _ in tally["problems"])
        for kind, count in tally["faults"].items():
            faults.setdefault(kind, Counter())[backend] += count
    print(f"\n| Fault | {' | '.join(jobs)} |\n|---|{'--:|' * len(jobs)}")
    for kind, counts in sorted(faults.items()):
        print(f"| {kind} | {' | '.join(str(counts[backend] or '') for backend in jobs)} |")
    print(f"\n{jobs.total():,} jobs: {dict(jobs)}\n{unpacked.total():,} unpacked: {dict(unpacked)}")
    print(f"ended as: {dict(states.most_common())}")
    print(f"{sum(counts.total() for counts in faults.values())} faults")
    print(", ".join(f"{problems[problem]} {problem}" for problem in oracle.PROBLEMS))
    return not problems and all(tally["faults"] and not tally["complaints"] for tally in tallies.values())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("scenarios", nargs="*", help="the start of a name, such as local or slurm.crowd")
    arguments = parser.parse_args()
    names = [name for name in SCENARIOS if name.startswith(tuple(arguments.scenarios or [""]))]
    if not names:
        parser.error(f"no such scenario: choose from {', '.join(SCENARIOS)}")
    if os.geteuid():
        parser.error("run this as root, on a disposable machine: it starts private clusters")

    began = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="faults-", dir="/var/tmp"))
    print(f"seed {arguments.seed}, in {folder}", flush=True)
    with contextlib.ExitStack() as stack:
        for backend in sorted(shared_clusters(names)):
            stack.enter_context(Testbed(backend))
        with ThreadPoolExecutor(AT_ONCE) as pool:
            # Those with a cluster to themselves take longest.
            order = sorted(names, key=lambda name: name.partition(".")[2] not in run.PRIVATE)
            played = {name: pool.submit(play, name, folder, arguments.seed) for name in order}
    well = report({name: played[name].result() for name in names})
    print(f"{time.monotonic() - began:.0f} s")
    if well:
        shutil.rmtree(folder, ignore_errors=True)
    else:
        print(f"FAILED: the journals, spools and logs are in {folder}")
    return not well


if __name__ == "__main__":
    sys.exit(main())
