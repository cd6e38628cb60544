"""Makes a call on one of a job's ranks. The ranks meet, and leave their results, in a folder:

K.ranks/JOB-ATTEMPT/RANK.result     (the number of ranks, the `StoredOutcome`) of a rank that returned
K.ranks/JOB-ATTEMPT/failed.result   the same, of the first rank that raised
K.ranks/JOB-ATTEMPT/LAUNCH/         where each rank names its host, and rank 0 answers with its port
"""

import contextlib
import os
import pickle
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import files
from .files import StoredOutcome

FAILED = "failed.result"
_PLAN = "plan"
_HOST_SEPARATOR = "@"
_MEETING_SECONDS = 900
_LONGEST_PAUSE_SECONDS = 1


def folder_of(result_path: str | os.PathLike[str]) -> Path:
    """The folder that a job with ranks has in the place of its result's file."""
    return Path(result_path).with_suffix(".ranks")


def is_launched() -> bool:
    return "ANYBATCH_LAUNCH_ID" in os.environ


class Rank:
    """This process. It reads the variables at once, since the call may change them."""

    def __init__(self, result_path: str, job_id: str, attempt: int) -> None:
        self._number = int(os.environ["ANYBATCH_RANK"])
        self._count = int(os.environ["ANYBATCH_RANKS"])
        self._folder = folder_of(result_path) / f"{job_id}-{attempt}"
        self._meeting = self._folder / os.environ["ANYBATCH_LAUNCH_ID"]  # a restart has the same attempt

    def meet(self) -> None:
        """Wait for the other ranks, and set the variables that `torch.distributed` reads."""
        self._meeting.mkdir(parents=True, exist_ok=True)
        (self._meeting / f"{self._number}{_HOST_SEPARATOR}{socket.gethostname()}").touch()
        if self._number == 0:
            self._write_plan()
        self._wait_until(lambda names: _PLAN in names)
        address, port, hosts = files.load(self._meeting / _PLAN)
        host = hosts[self._number]
        os.environ.update(
            MASTER_ADDR=address,
            MASTER_PORT=str(port),
            RANK=str(self._number),
            WORLD_SIZE=str(self._count),
            LOCAL_RANK=str(hosts[: self._number].count(host)),
            LOCAL_WORLD_SIZE=str(hosts.count(host)),
        )

    def _write_plan(self) -> None:
        names = self._wait_until(lambda names: sum(_HOST_SEPARATOR in name for name in names) == self._count)
        host_of = dict(name.split(_HOST_SEPARATOR, 1) for name in names if _HOST_SEPARATOR in name)
        hosts = [host_of[str(number)] for number in range(self._count)]
        is_one_node = len(set(hosts)) == 1
        address = "127.0.0.1" if is_one_node else hosts[0]
        port = _reserve_port(address if is_one_node else "")
        _write(self._meeting / _PLAN, (address, port, hosts))

    def _wait_until(self, is_enough: Callable[[list[str]], bool]) -> list[str]:
        """Return the names in the meeting's folder. Listing it makes NFS look again."""
        deadline, pause = time.monotonic() + _MEETING_SECONDS, 0.01
        while not is_enough(names := os.listdir(self._meeting)):
            if time.monotonic() > deadline:
                sys.exit(f"not all of the {self._count} ranks have started within {_MEETING_SECONDS} s")
            time.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE_SECONDS)
        return names

    def finish(self, outcome: StoredOutcome) -> None:
        """Leave the outcome. After an exception, end this process."""
        returned, pickled, traceback = outcome
        if returned:
            _write(self._folder / f"{self._number}.result", (self._count, outcome))
            return
        with contextlib.suppress(FileExistsError):  # later exceptions often only follow from the first
            (self._meeting / "failed").mkdir()
            traceback = f"On rank {self._number} of {self._count}:\n{traceback}"
            _write(self._folder / FAILED, (self._count, (returned, pickled, traceback)))
        os._exit(1)  # a handler such as MPI_Finalize would wait for ranks that wait for this one


def _reserve_port(address: str) -> int:
    """Return a port that the kernel gives no other job while this process lives.

    The socket never listens, so a server that sets SO_REUSEADDR, as torch's does, can bind beside it.
    """
    holder = socket.socket()
    holder.bind((address, 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    port: int = holder.getsockname()[1]
    holder.detach()
    return port


def _write(path: Path, value: Any) -> None:
    part = path.with_name(f"{path.name}.part")
    part.write_bytes(pickle.dumps(value))
    part.replace(path)
