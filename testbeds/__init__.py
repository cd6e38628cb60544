"""Private clusters, for tests that stop a controller or need another configuration.

On a shared machine, TESTBED_ROOT and TESTBED_PORTS (such as 21000-21999) say where they may go.
"""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PORT_VARIABLES = {"slurm": "BASE_PORT", "sge": "TESTBED_SGE_PORT", "htcondor": "TESTBED_HTCONDOR_PORT"}


def _free_ports(count=4):
    """The first of `count` free loopback ports, below the range that the kernel hands out."""
    low, high = map(int, os.environ.get("TESTBED_PORTS", "20000-31999").split("-"))
    while True:
        first = secrets.choice(range(low, high - count + 2, count))
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


class Testbed:
    """`with Testbed("slurm", ACCOUNTING="0") as bed:` runs a cluster and points os.environ at it.

    The settings are those of the cluster's script. One that is not given, such as SUITE, comes from the
    environment.
    """

    __test__ = False

    def __init__(self, name, **settings):
        os.makedirs(parent := os.environ.get("TESTBED_ROOT") or "/var/tmp", exist_ok=True)
        self.root = Path(tempfile.mkdtemp(prefix="testbed-", dir=parent))
        self.root.chmod(0o755)
        self.folder = self.root / name
        if name == "slurm":
            suite = settings.setdefault("SUITE", os.environ.get("SUITE") or "trixie")
            self.folder = self.root / f"slurm-{suite}"
        self._script = str(Path(__file__).with_name(f"{name}.sh"))
        self._settings = {
            "TESTBED_ROOT": str(self.root),
            PORT_VARIABLES[name]: str(_free_ports()),
            **settings,
        }

    def _bash(self, line):
        argv = ["bash", "-c", line, self._script]
        return subprocess.run(
            argv, env=os.environ | self._settings, check=True, stdout=subprocess.PIPE
        ).stdout

    def up(self):
        """Start whatever is not running. The queue is kept."""
        self._bash('bash "$0" up')

    def __enter__(self):
        self._before = {}
        try:
            self.up()
        except BaseException:
            self.__exit__()
            raise
        listing = self._bash('lines=$(bash "$0" env); eval "$lines"; env -0')
        names = [line.split()[1].split("=")[0] for line in self._bash('bash "$0" env').decode().splitlines()]
        values = dict(os.fsdecode(entry).split("=", 1) for entry in listing.split(b"\0") if entry)
        self._before = {name: os.environ.get(name) for name in names}
        os.environ.update({name: values[name] for name in names})
        return self

    def __exit__(self, *_):
        for name, value in self._before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        self._bash('bash "$0" down')
        shutil.rmtree(self.root, ignore_errors=True)
