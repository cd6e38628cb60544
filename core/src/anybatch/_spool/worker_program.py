"""The worker as one file in a group's folder, and the command that starts it."""

import functools
import hashlib
import io
import json
import os
import secrets
import sys
import zipfile
from pathlib import Path

from anybatch._model.values import Resources
from anybatch._model.workers import OWN_MEMORY, Workers
from anybatch._spool import render
from anybatch._spool.worker.task import Need

OLDEST_PYTHON = (3, 9)

_PYTHON_FLAGS = ("-IS", "-Xutf8")
_SOURCE = Path(__file__).with_name("worker")
# Any Python can read this, so one that is too old says so.
_MAIN = f"""import sys
if sys.version_info < {OLDEST_PYTHON}:
    sys.exit("this is Python " + sys.version.split()[0])
if sys.argv[1:2] == ["lane"]:
    from anybatch_worker.lane import main
else:
    from anybatch_worker.main import main
sys.exit(main())
"""


@functools.cache
def _archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), _MAIN)
        for path in sorted(_SOURCE.glob("*.py")):
            archive.writestr(zipfile.ZipInfo(f"anybatch_worker/{path.name}"), path.read_bytes())
    return buffer.getvalue()


def install(group_folder: str) -> str:
    """Returns its path. A worker in the queue keeps the code that it was sent with."""
    path = Path(group_folder, f"worker-{hashlib.sha256(_archive()).hexdigest()[:12]}.pyz")
    if not path.exists():
        draft = path.with_suffix(f".{secrets.token_hex(4)}")
        draft.write_bytes(_archive())
        os.replace(draft, path)
    return str(path)


def command(group_folder: str, workers: Workers, resources: Resources) -> tuple[str, ...]:
    """For a worker that has these resources. No variable and no package of the user's reaches its Python."""
    memory = resources.memory or 0
    shared_memory = max(memory - OWN_MEMORY, 0)
    orders = {
        "folder": group_folder,
        "whole": need_of(resources),
        "shared_memory": shared_memory,
        "usual_memory": shared_memory // workers.slots,
        "kill_counts": (render.VMSTAT, render.CGROUP_LIST, render.CGROUP_ROOT),
    }
    return workers.python, *_PYTHON_FLAGS, install(group_folder), json.dumps(orders, ensure_ascii=False)


def lane_command(group_folder: str, description: str) -> tuple[str, ...]:
    """For a lane of the batch that this file describes."""
    return sys.executable, *_PYTHON_FLAGS, install(group_folder), "lane", description


def need_of(resources: Resources) -> Need:
    seconds = resources.time.total_seconds() if resources.time else None
    return Need(
        resources.cpus or 1,
        resources.memory,
        resources.disk or 0,
        resources.gpus or 0,
        seconds,
        resources.hosts,
    )
