"""From a laptop, through a real sshd with a delay in each round trip."""

import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from unittest import mock

from testbeds.login import Login

from anybatch import Client, JobSpec
from benchmarks.tools import empty_queue, in_turn, run, seconds

ROUND_TRIP = 0.05
SLOW_ROUND_TRIP = 3.0  # so long that the number of round trips shows in the time
ANYBATCH = [sys.executable, "-m", "anybatch"]

# On the cluster: prints the time at which a client there learns of this job's end.
OBSERVER = """~/.cache/anybatch/code/*/bin/python -c '
import sys, time, anybatch
job = anybatch.Client().get(sys.argv[1])
job.wait()
print(time.time())' {id}"""


@contextlib.contextmanager
def _laptop(round_trip):
    with Login(round_trip=round_trip) as login:
        login.write(".config/anybatch/config.toml", "")  # the default pace
        with mock.patch.dict(os.environ, login.variables, ANYBATCH_REMOTE="cluster"):
            run(*ANYBATCH, "run", "--", "true")  # logs in, and brings the code
            yield login
    empty_queue("nobody")


def laptop():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # it runs from bytecode, as an installed package does
    os.environ["PYTHONPYCACHEPREFIX"] = os.path.abspath("bytecode")
    with _laptop(ROUND_TRIP) as login:
        yield _status(login)
        yield _latency(login)
        yield _round_trips(login)
    with _laptop(0) as login:
        yield _transfer(login)


def _status(login):
    control = [
        "ssh",
        "-oControlMaster=auto",
        "-oControlPersist=60",
        f"-oControlPath={login.root}/peer",
        "cluster",
    ]
    by_hand = [*control, "bash -lc squeue"]
    run(*by_hand, stderr=subprocess.DEVNULL)
    ours, theirs = in_turn(15, ours=lambda: run(*ANYBATCH, "status"), theirs=lambda: run(*by_hand))
    measured = f"{ours:.2f} s, {ours / theirs:.1f}× `squeue` over a shared ssh login"
    return "A warm `status`", measured, "under 1 s", ours < 1


def _latency(login):
    client, delays = Client(), []
    for length in range(3, 13):
        job = client.submit(JobSpec(["sleep", str(length * 0.77)]))
        observer = login.start(OBSERVER.format(id=job.id))
        job.wait()
        delays.append(time.time() - float(observer.communicate()[0].split()[-1]))
    measured = f"median {median(delays):.2f} s later, at most {max(delays):.2f} s"
    return "A job's end, against a client on the cluster", measured, "within 0.5 s", max(delays) < 0.5


def _round_trips(login):
    """Each submit is a new client's, with a script that the cluster has not seen."""

    def submit(round_trip):
        login.wire.round_trip = round_trip
        Path("job.sh").write_text(f"echo {round_trip} $1")
        specs = [JobSpec(["bash", "job.sh", str(number)], queue="closed") for number in range(10_000)]
        took = seconds(lambda: Client().submit_many(specs))
        login.wire.round_trip = 0
        run(*ANYBATCH, "cancel", "last")
        return took

    quick, slow = submit(ROUND_TRIP), submit(SLOW_ROUND_TRIP)
    trips = round((slow - quick) / (SLOW_ROUND_TRIP - ROUND_TRIP))
    return "Submit 10,000 different commands", f"{quick:.1f} s, {trips} round trips", "at most 5", trips <= 5


def _transfer(login):
    with open("large", "wb") as file:
        for _ in range(1000):
            file.write(os.urandom(1_000_000))
    command = [*ANYBATCH, "run", "--inputs", "large", "--outputs", "back", "--", "mv", "large", "back"]
    began, peak_here, peak_there = time.perf_counter(), 0, 0
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while process.poll() is None:  # its ru_maxrss would start from the size of this process
        peak_here = max([peak_here, *_peaks(Path(f"/proc/{process.pid}"))])
        peak_there = max([peak_there, *_far_peaks(login)])
        time.sleep(0.1)
    ours = time.perf_counter() - began
    run("cmp", "large", "back")
    there_and_back = "ssh cluster 'cat >copy' <large && ssh cluster 'cat copy' >back"
    theirs = seconds(lambda: run("sh", "-c", there_and_back))
    measured = (
        f"{peak_here / 1000:.0f} MB here and {peak_there / 1000:.0f} MB there; "
        f"{ours:.0f} s with no delay, {ours / theirs:.1f}× `cat` over ssh"
    )
    return "1 GB up and back", measured, "under 100 MB", max(peak_here, peak_there) < 100_000


def _far_peaks(login):
    """In kB, of each Python that runs from this cluster's home."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "cmdline").read_bytes().startswith(bytes(login.home)):
                yield from _peaks(folder)


def _peaks(process):
    """Its peak in kB, or none if it has ended."""
    return [int(size) for size in re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())]
