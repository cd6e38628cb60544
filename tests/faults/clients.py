"""What the client processes do. They use the public API, as a careful user's program would."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from anybatch import AnybatchError, Client, JobSpec, UnavailableError

REFUSED = 2


def submit(client, folder, label):
    """Submit a group, unless a client that died had got it into the journal."""
    if client.jobs(label=label):
        return
    group, specs = json.loads((folder / "groups" / label).read_text()), {}
    for order in group["orders"]:
        after = {"after": [specs[order["parent"]]]} if order["parent"] else {}
        specs[order["name"]] = JobSpec(order["command"], cwd=folder, **order["fields"], **after)
    client.submit_many(specs.values(), label=label, keys=specs, **group["options"])


def wait(client, folder, label):
    with open(folder / "told", "a", buffering=1) as told:
        for job in client.as_completed(client.jobs(label=label)):
            told.write(f"{job.id} {job.wait().state}\n")


def cancel(client, folder, label):
    try:
        client.cancel(client.jobs(label=label))
    except UnavailableError as error:  # the wish is in the journal
        print(error, file=sys.stderr)


def detach(client, folder, label):
    assert client.detach()


STEPS = {step.__name__: step for step in (submit, wait, cancel, detach)}


def act(folder, scripts):
    """Run each script, a list of "STEP LABEL", in a thread of one client. Returns the exit status."""
    os.environ["FAULTS_CLIENT"] = str(os.getpid())
    if offset := os.environ.get("FAULTS_CLOCK"):
        time.time = lambda: time.time_ns() / 1e9 + int(Path(offset).read_text())

    def follow(script):
        for step, label in map(str.split, script):
            STEPS[step](client, Path(folder), label)

    try:
        client = Client()
        with ThreadPoolExecutor(len(scripts)) as pool:
            list(pool.map(follow, scripts))
    except AnybatchError as error:
        print(error, file=sys.stderr)
        return REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(act(*json.loads(sys.argv[1])))
