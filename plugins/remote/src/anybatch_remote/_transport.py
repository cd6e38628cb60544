"""What the core calls. Each half is imported only when it is needed, since a command should start quickly."""

from collections.abc import Callable, Iterable, Sequence

from anybatch import Client, JobSpec, Remote


def connect(remote: Remote, backend: str | None) -> Client:
    from anybatch_remote._api.client import RemoteClient

    return RemoteClient.to(remote, backend)


def run_command(remote: Remote, args: Sequence[str], jobs: Callable[[], Iterable[JobSpec]]) -> int:
    from anybatch_remote._commands import forward

    return forward.run(remote, args, jobs)
