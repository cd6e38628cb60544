"""The seam for working from another host. How that host is reached is a plugin's business."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from anybatch._config.remote import Remote, choose
from anybatch._model.spec import JobSpec
from anybatch._plugins import discovery
from anybatch._spool.scripts import calls
from anybatch.errors import ConfigError

__all__ = ["Remote", "choose", "script_of", "transport"]


class Transport(Protocol):
    """The object under the entry point group `anybatch.remote`."""

    def connect(self, remote: Remote, backend: str | None) -> Any:
        """A `Client` for the remote. Python then calls its `__init__`, which has to do nothing."""

    def run_command(self, remote: Remote, args: Sequence[str], jobs: Callable[[], Iterable[JobSpec]]) -> int:
        """Run the current click command on the remote, and return its exit status.

        Args:
            remote: Where.
            args: What was typed after the command's name.
            jobs: Gives those that the command may submit, whose files are needed there.
        """


def transport(remote: Remote) -> Transport:
    points = discovery.entry_points(discovery.REMOTE)
    if not points:
        raise ConfigError(f"working on {remote.host} from here needs the package anybatch-remote: install it")
    loaded: Transport = discovery.load(points[min(points)])
    return loaded


def script_of(spec: JobSpec) -> str | None:
    """The path, from the job's `cwd`, of the script or the program that it starts. No file is looked at."""
    if spec.command is None:
        return None
    if call := calls.find({"cwd": "", **vars(spec)}):
        return call.path
    return None if isinstance(spec.command, str) else spec.command[0]
