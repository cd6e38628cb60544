"""The long run: `python -m tests.faults [--seed N] [SCENARIO...]`. Needs root."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from testbeds import Testbed
from tests.faults import oracle, run

SECONDS = 660  # what has not ended by then has hung
USERS = (
    "restored_journal deleted_journal purged_spool clean_and_retry stopped_clients stopped_keepers "
    "two_configurations locks_do_not_hold slow_files"
)
SCENARIOS = [
    f"{backend}.{function}"
    for backend, functions in {
        "slurm": "random_kills lost_answers bad_answers banners hanging_submit crowd keeper_killed "
        f"wrong_clock node_clock late_records deleted_spool cancelled_from_outside {USERS} "
        f"{' '.join(run.PRIVATE)}",
        "local": f"random_kills crowd keeper_killed supervisor_killed wrong_clock {USERS}",
        "sge": "random_kills lost_answers bad_answers",
        "htcondor": "random_kills lost_answers bad_answers",
    }.items()
    for function in functions.split()
]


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

    began, tallies = time.monotonic(), {}
    folder = Path(tempfile.mkdtemp(prefix="faults-", dir="/var/tmp"))
    print(f"seed {arguments.seed}, in {folder}", flush=True)
    with contextlib.ExitStack() as stack:
        running = {}
        for name in sorted(names, key=lambda name: name.partition(".")[2] not in run.PRIVATE):
            backend, function = name.split(".")
            shared = (other for other in running if other.partition(".")[2] not in run.PRIVATE)
            if (
                function not in run.PRIVATE
                and backend != "local"
                and not any(o.startswith(backend) for o in shared)
            ):
                stack.enter_context(Testbed(backend))
            left = round(SECONDS - (time.monotonic() - began))
            running[name] = run.start(name, folder, arguments.seed, quick=False, seconds=left)
        while running:
            time.sleep(1)
            for name in [name for name, process in running.items() if process.poll() is not None]:
                tally = tallies[name] = run.result(name, folder, running.pop(name))
                faults = sum(tally["faults"].values())
                print(f"{name}: {tally['jobs']} jobs, {faults} faults, {tally.get('seconds')} s", flush=True)
                for line in [*map(": ".join, tally["problems"][:10]), *tally["complaints"]]:
                    print(f"    {line}", flush=True)
    well = report({name: tallies[name] for name in names})
    print(f"{time.monotonic() - began:.0f} s")
    if well:
        shutil.rmtree(folder, ignore_errors=True)
    else:
        print(f"FAILED: the journals, spools and logs are in {folder}")
    return not well


if __name__ == "__main__":
    sys.exit(main())
