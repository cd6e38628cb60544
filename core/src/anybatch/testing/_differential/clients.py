"""The two clients of the check. Each is a process of its own, since the settings are a whole process's.

`python -m anybatch.testing._differential.clients ROLE FOLDER` finds its backend and settings in that folder.
"""

import os
import pickle
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anybatch._client.client import Client
from anybatch._model.spec import JobSpec
from anybatch._plugins import discovery
from anybatch.testing._differential import probe

NOT_INSTALLED = 3  # the exit status if only the kit's own process has the backend

_SETTINGS = "settings.pickle"
_IDS = "ids"
_SHELLS = {"submitter": probe.SUBMITTER, "sender": probe.SENDER}
_OTHER_GID = 1  # `daemon` or `bin`


def kinds(*, workers: bool) -> list[str]:
    """The jobs that the submitter sends."""
    on_workers = ["a job on a worker", "a retry on a worker"] if workers else []
    packed = ["a packed job", "the next job of the pack"]
    return ["a first attempt", *packed, *on_workers, "a retry from another client"]


def prepare(
    folder: Path, backend: str, settings: Mapping[str, Any], fields: Mapping[str, Any], *, workers: bool
) -> None:
    """Leave what both clients need. `fields` are those of the packed jobs."""
    (folder / "real").mkdir()
    (folder / "link").symlink_to("real")
    (folder / _SETTINGS).write_bytes(pickle.dumps((backend, settings, fields, workers)))


def start(role: str, folder: Path) -> subprocess.Popen[bytes]:
    """From this role's shell, run the probe into `ROLE.probe`, and then the client into `ROLE.log`."""
    run_probe = f"{shlex.join(probe.COMMAND)} >{shlex.quote(str(folder / f'{role}.probe'))}"
    run_client = shlex.join([sys.executable, "-m", __name__, role, str(folder)])
    script = f'{_SHELLS[role]}\n"${{start[@]}}" {run_probe}\nexec "${{start[@]}}" {run_client}'
    # An ordinary user's other groups may be refused by the site, or charge another project.
    changes_group = role == "submitter" and os.geteuid() == 0
    with open(folder / f"{role}.log", "wb") as log:
        return subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            group=_OTHER_GID if changes_group else None,
        )


def job_ids(folder: Path) -> list[str]:
    """Those of the jobs that the submitter has sent so far, in the order of `kinds`."""
    path = folder / _IDS
    return path.read_text().split() if path.exists() else []


def _submit(client: Client, folder: Path, pack_fields: Mapping[str, Any], *, workers: bool) -> None:
    def send(specs: list[JobSpec], **options: Any) -> None:
        jobs = client.submit_many(specs, **options)
        with open(folder / _IDS, "a") as ids:
            print(*(job.id for job in jobs), file=ids)

    once = JobSpec(probe.COMMAND, inherit_env=True)
    twice = once.replace(command=[*probe.COMMAND, "fail once"], retries=1, retry_on=["failed"])
    send([once])
    send([once.replace(**pack_fields)] * 2, pack=2)
    if workers:
        send([once, twice], workers=1)
    send([twice])  # last, so that this client is gone when it fails


def _main(role: str, folder: Path) -> None:
    backend, settings, pack_fields, workers = pickle.loads((folder / _SETTINGS).read_bytes())
    if backend not in discovery.entry_points("anybatch.backends"):
        sys.exit(NOT_INSTALLED)
    client = Client(backend, config=settings, remote="")
    if role == "submitter":
        _submit(client, folder, pack_fields, workers=workers)
    else:
        client.wait([client.get(job_id) for job_id in job_ids(folder)])


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]))
