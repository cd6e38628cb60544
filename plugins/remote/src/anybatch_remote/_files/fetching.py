"""Brings outputs back. The far side only offers them: the ledger says what may be written."""

import contextlib
import filecmp
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from anybatch import ConfigError, SpecError
from anybatch_remote._files import download, ledger
from anybatch_remote._files.download import Wanted
from anybatch_remote._files.ledger import Folder, Ledger
from anybatch_remote._ssh.link import FOREVER, Link
from anybatch_remote._wire.files import Output, is_among, signature, with_folders_above


@dataclass
class Fetched:
    """What came of it.

    Attributes:
        written: The files that are new or changed on the laptop.
        groups: The id of the jobs in each folder.
        refused: Why each of the others was not written.
        undeclared: Some of the other files that the jobs have made.
        unknown: How many are of jobs that were submitted from elsewhere.
        still_open: How many of the jobs have not ended.
    """

    written: list[str] = field(default_factory=list)
    groups: dict[str, str] = field(default_factory=dict)
    refused: dict[Output, str] = field(default_factory=dict)
    undeclared: list[Output] = field(default_factory=list)
    unknown: int = 0
    still_open: int = 0

    def command_for(self, output: Output, host: str) -> str:
        return f"anybatch fetch --remote {host} {self.groups.get(output.folder, 'ID')}"

    def raise_if_refused(self, host: str) -> None:
        for output, why in self.refused.items():
            others = f", nor were {len(self.refused) - 1:,} more" if len(self.refused) > 1 else ""
            raise SpecError(
                f"{os.path.relpath(output.path)} {why}, so the job's was not put there{others}. "
                f"Move yours away and run `{self.command_for(output, host)}`, or add `--to FOLDER` to that"
            )


def fetch(
    link: Link,
    *,
    ids: Sequence[str] = (),
    names: Sequence[str] = (),
    own: Sequence[tuple[str, str]] = (),
    again: bool = False,
) -> Fetched:
    """The outputs of these jobs, and of all in these folders. `again` includes those that were deleted."""
    offered, answer = _offered(link, ids=ids, names=names, own=own, everything=False)
    result = Fetched(still_open=answer["open"], groups=answer["groups"])
    with ledger.opened() as known:
        folders = {name: known.folder(name) for name in {each.folder for each in offered}}
        latest: dict[str, tuple[Output, Folder]] = {}
        for output in offered:
            if (folder := folders[output.folder]) is None:
                result.unknown += 1
            elif not (declared := folder.plan.declaration_of(output.path)):
                if output.size is not None and not known.has_fetched(output):
                    result.undeclared.append(output)
            elif _leads_outside(output.path, declared):
                result.refused[output] = "lies behind a link that leads out of its output"
            elif output.path not in latest or latest[output.path][1].submitted < folder.submitted:
                latest[output.path] = output, folder
        new = [
            (output, folder)
            for output, folder in latest.values()
            if not known.has_fetched(output, to_its_place=True)
            or (again and not os.path.lexists(output.path))
        ]
    files = [(output, folder) for output, folder in new if output.size is not None]
    wanted = [Wanted(output, output.path) for output, _ in files]
    with _as_our_error(), download.received(link, wanted) as parts, ledger.opened() as known:
        for (output, folder), part in zip(files, parts, strict=True):
            _put_in_place(known, output, folder, part, result)
        for output, _ in new:
            if output.size is None and not _is_blocked(output.path):
                os.makedirs(output.path, exist_ok=True)
                known.note_fetched(output, to_its_place=True)
        known.stop_awaiting(set(names) - set(answer["busy"]))
    return result


def fetch_to(link: Link, ids: Sequence[str], destination: str) -> Fetched:
    """All that the jobs have made, into an empty folder. Of several submits, each gets its own in that."""
    if os.path.lexists(destination) and (not os.path.isdir(destination) or os.listdir(destination)):
        raise SpecError(f"{destination} is not an empty folder: give --to a new one")
    offered, answer = _offered(link, ids=ids, names=(), own=(), everything=True)
    result = Fetched(still_open=answer["open"])
    if not offered:
        return result
    top = os.path.commonpath([os.path.dirname(output.path) for output in offered])
    top = os.getcwd() if is_among(top, {os.getcwd()}) else top  # so that they keep the names that they had
    names = list(dict.fromkeys(output.folder for output in offered))

    def target(output: Output) -> str:
        part = str(names.index(output.folder) + 1) if len(names) > 1 else ""
        return os.path.abspath(os.path.join(destination, part, os.path.relpath(output.path, top)))

    files = [Wanted(output, target(output)) for output in offered if output.size is not None]
    with _as_our_error(), download.received(link, files) as parts, ledger.opened() as known:
        for (output, path), part in zip(files, parts, strict=True):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(part, path)
            known.note_fetched(output, to_its_place=False)
            result.written.append(path)
    return result


def _offered(link: Link, **request: Any) -> tuple[list[Output], dict[str, Any]]:
    answer = link.run(lambda connection: connection.call("outputs", **request), FOREVER)
    return well_formed(answer["files"]), answer


def well_formed(entries: Iterable[Sequence[Any]]) -> list[Output]:
    """Those whose path is absolute and has no detour."""
    outputs = (Output(*entry) for entry in entries)
    return [
        each
        for each in outputs
        if each.path.startswith("/")
        and "\0" not in each.path
        and not {"", ".", ".."} & {*each.path.split("/")[1:]}
    ]


def _leads_outside(path: str, declared: str) -> bool:
    """The declared folder itself may be a link, such as one to a larger disk."""
    return path != declared and not is_among(
        os.path.realpath(os.path.dirname(path)), {os.path.realpath(declared)}
    )


def _is_blocked(folder: str) -> bool:
    """Whether something else is where this folder or one above it has to be."""
    return not os.path.isdir(next(filter(os.path.lexists, with_folders_above(folder))))


def _put_in_place(known: Ledger, output: Output, folder: Folder, part: str, result: Fetched) -> None:
    path = output.path
    if os.path.isfile(path) and filecmp.cmp(path, part, shallow=False):
        pass
    elif why := _why_not_replaced(known, output, folder):
        result.refused[output] = why
        return
    else:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.replace(part, path)
        result.written.append(path)
    known.note_written(path, folder.submitted)
    known.note_fetched(output, to_its_place=True)


def _why_not_replaced(known: Ledger, output: Output, folder: Folder) -> str | None:
    if _is_blocked(os.path.dirname(output.path)):
        return "needs a folder where a file is"
    if not os.path.lexists(output.path):
        return None
    status = os.lstat(output.path)
    if stat.S_ISDIR(status.st_mode):
        return "is a folder here"
    if known.was_there_before(output.folder, output.path, signature(status)):
        return None
    submitted = known.submit_behind(output.path, signature(status))
    if submitted is None:
        return "has changed here since the submit"
    return "holds the output of a later job" if submitted > folder.submitted else None


@contextlib.contextmanager
def _as_our_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f" to {error.filename}" if error.filename else ""
        raise ConfigError(
            f"cannot write the outputs{place}: {error.strerror}. They stay on the remote"
        ) from None
