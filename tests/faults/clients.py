"""What the client processes do. They use the public API, as a careful user's program would."""

import json
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.faults.oracle import Verdict

from anybatch import AnybatchError, Client, JobSpec, UnavailableError

REFUSED = 2
READING_SECONDS = 0.2  # for each result, so that jobs end well before a program has done with them


def submit(client, folder, label):
    """Submit a group, unless a client that died had got it into the journal."""
    if jobs := client.jobs(label=label):
        return jobs
    group, specs = json.loads((folder / "groups" / label).read_text()), {}
    for order in group["orders"]:
        after = {"after": [specs[order["parent"]]]} if order["parent"] else {}
        specs[order["name"]] = JobSpec(order["command"], cwd=folder, **order["fields"], **after)
    return client.submit_many(specs.values(), label=label, keys=specs, **group["options"])


def wait(client, folder, label):
    with open(folder / "told", "a", buffering=1) as told:
        for job in client.as_completed(client.jobs(label=label)):
            told.write(f"{job.id} {job.wait().state}\n")


def _report(client, folder, jobs, *, retried=False):
    """Write each verdict down, since `clean` may take it from the journal."""
    with open(folder / "reports", "a", buffering=1) as reports:
        for job in client.as_completed(jobs):
            time.sleep(READING_SECONDS)
            (seen,) = client.snapshots([job])
            reports.write(json.dumps([seen.key, seen.id, retried, verdict_of(seen)]) + "\n")


def verdict_of(snapshot):
    code = snapshot.info and snapshot.info.exit_code
    return Verdict(str(snapshot.state), code, snapshot.reason, snapshot.attempts)


def run(client, folder, label):
    _report(client, folder, submit(client, folder, label))


def retry(client, folder, label):
    """Retry some of the jobs, whether or not they have ended, and follow the new ones."""
    made = []
    for job in client.jobs(label=label)[:: random.randrange(1, 4)]:
        try:
            made += client.retry([job])
        except AnybatchError as error:
            if "clean" not in str(error) and "another command has just tried" not in str(error):
                raise
    _report(client, folder, made, retried=True)


def clean(client, folder, label):
    """Again and again, until the file of this name is there."""
    while True:
        is_last = (folder / label).exists()
        if count := client.clean():
            with open(folder / "cleaned", "a") as file:
                file.write(f"{count}\n")
        if is_last:
            return
        time.sleep(random.uniform(0, 0.5))


def cancel(client, folder, label):
    try:
        client.cancel(client.jobs(label=label))
    except UnavailableError as error:  # the wish is in the journal
        print(error, file=sys.stderr)


def detach(client, folder, label):
    assert client.detach()


STEPS = {step.__name__: step for step in (submit, wait, run, retry, clean, cancel, detach)}


def act(folder, scripts):
    """Run each script, a list of "STEP LABEL", in a thread of one client. Returns the exit status."""
    Path(folder, "clients", str(os.getpid())).touch()  # for shim.sh
    if offset := os.environ.get("FAULTS_CLOCK"):
        time.time = lambda: time.time_ns() / 1e9 + int(Path(offset).read_text())

    def follow(script):
        for step, label in map(str.split, script):
            STEPS[step](client, Path(folder), label)

    try:
        client = Client()
        with ThreadPoolExecutor(len(scripts)) as pool:
            others = pool.map(follow, scripts[1:])
            follow(scripts[0])
            list(others)
    except AnybatchError as error:
        print(error, file=sys.stderr)
        return REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(act(*json.loads(sys.argv[1])))
