"""Python programs that hold about 50 MB, and seem to hold twice that or more to a careless sample.

Whatever enforces a memory limit by sampling must let them pass at `LIMIT`.
"""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
from tests.waiting import waiter

LIMIT = 70 * 2**20

WITHIN_THE_LIMIT = {
    # Until its `exec`, a spawned child runs in its parent's memory. The pipe keeps it there, as a slow file
    # system would.
    "spawns": """
import os
held = b'x' * 50_000_000
os.mkfifo('pipe')
os.system('(sleep 1.5; : > pipe) &')
os.waitpid(os.posix_spawnp('true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'pipe', 0, 0)]), 0)
""",
    "maps_a_file": """
import mmap, tempfile, time
with tempfile.TemporaryFile(dir='/var/tmp') as file:  # on disk: a file on a tmpfs is memory
    file.truncate(100_000_000)
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
mapped[::4096]
time.sleep(1.2)
""",
}

# The child is the same size as its parent, as a spawned one is, but it has written to every page.
BEYOND_THE_LIMIT = """
import os, time
held = bytearray(b'x') * 50_000_000
if not os.fork():
    for place in range(0, len(held), 4096):
        held[place] = 0
time.sleep(600)
"""

_POOL = """
import os, time
held = b'x' * 50_000_000
for _ in range(8):
    if not os.fork():
        break
else:
    print(flush=True)
time.sleep(600)
"""


@contextlib.contextmanager
def pool_that_ends_as_it_is_read(read):
    """Yields the pids of a parent and its forks, and a `read(process)` that then ends a fork.

    Each fork leaves its part of the shared pages to those that are read after it.
    """
    argv = [sys.executable, "-S", "-c", _POOL]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as parent:
        try:
            parent.stdout.readline()
            forks = {fork.pid: fork for fork in psutil.Process(parent.pid).children()}

            def read_and_end(process):
                share = read(process)
                if fork := forks.get(process.pid):
                    fork.kill()
                    waiter(60, pause=0.01)(lambda: fork.status() == psutil.STATUS_ZOMBIE)
                return share

            yield [parent.pid, *forks], read_and_end
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
