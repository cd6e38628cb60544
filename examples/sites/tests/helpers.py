"""What the tests of the LSF and PBS sites share."""

import subprocess

from tests.waiting import waiter

from anybatch import Client, JobSpec, State

BANNER = "Welcome to R&D <help@example.org>\nScratch is temporarily slow: try again if it timed out.\n"
TIMEOUT = 180
until = waiter(TIMEOUT, 0.05)


def client(profile=None, **scheduler):
    """A client with the example's configuration, which polls sooner and leaves no keeper behind."""
    quick = {"poll_interval": "1s", "grace": "2s", "keeper": False}
    return Client(profile=profile, config={"scheduler": quick | scheduler})


def granted(cluster, profile=None, **fields):
    """Run a job to its end, and return what the site gave it."""
    job = client(profile).submit(JobSpec("echo ran", **fields))
    info = job.wait(timeout=TIMEOUT)
    assert (info.state, job.stdout.read_text()) == (State.SUCCEEDED, "ran\n"), info.reason
    return list(cluster.jobs().values())[-1].granted


def run_command(*argv):
    return subprocess.run(argv, input="true\n", capture_output=True, text=True)
