"""Rebuilds the arguments of a recorded hook call, with its folders moved under a temporary one."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from anybatch._model.values import Batch, Handle, Resources, Transfer


class Sandbox:
    """Stands in for the recorded file system during one hook call: the recorded `/a/b` is `ROOT/a/b`."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folders: set[str] = set()

    def _path(self, recorded: str) -> Path:
        if not recorded.startswith("/") or ".." in Path(recorded).parts:
            raise ValueError(f"{recorded} is no plain absolute path")
        return Path(self._root + recorded)

    def make_folder(self, recorded: str) -> Path:
        """Make a batch's folder, and return where it now is."""
        folder = self._path(recorded)
        folder.mkdir(parents=True, exist_ok=True)
        self._folders.add(recorded)
        return folder

    def restore_file(self, recorded: str, text: str | None) -> None:
        """Put back a file that the backend read. `None` means that it did not exist."""
        path = self._path(recorded)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if text is not None:
            path.write_bytes(self.to_sandbox(text).encode(errors="surrogateescape"))

    def to_sandbox(self, text: str) -> str:
        """Recorded text, with the batch folders that it names moved here."""
        for folder in self._folders:
            moved = self._root + folder
            # One folder's name may start with another's, so first undo a move that was made for that.
            text = text.replace(moved, folder).replace(folder, moved)
        return text

    def to_recorded(self, text: str) -> str:
        """The backend's text, with its paths as they were in the recording."""
        return text.replace(self._root, "")


def decode_arguments(recorded: Mapping[str, Any], sandbox: Sandbox) -> dict[str, Any]:
    """The keywords for a hook. This is the inverse of the recorder's `encode`."""
    if "handles" in recorded:
        return {**recorded, "handles": _handles(recorded["handles"], sandbox)}
    if "batch" in recorded:
        return {"batch": _batch(recorded["batch"], sandbox)}
    return {}


def _handles(recorded: Iterable[Mapping[str, str]], sandbox: Sandbox) -> list[Handle]:
    return [
        Handle(
            id=handle["id"],
            token=handle["token"],
            submitted=datetime.fromisoformat(handle["submitted"]),
            folder=sandbox.make_folder(handle["folder"]),
            name=handle.get("name"),
            element=int(handle.get("element", 0)),
        )
        for handle in recorded
    ]


def _resources(recorded: Mapping[str, Any]) -> Resources:
    fields = dict(recorded)
    fields["hosts"] = tuple(fields.get("hosts", ()))
    if "time" in fields:
        fields["time"] = timedelta(seconds=fields["time"])
    return Resources(**fields)


def _transfer(recorded: Mapping[str, str], folder: Path) -> Transfer:
    transfer = Transfer(folder / Path(recorded["send"]).name, folder / Path(recorded["fetch"]).name)
    transfer.send.mkdir(exist_ok=True)
    return transfer


def _batch(recorded: Mapping[str, Any], sandbox: Sandbox) -> Batch:
    fields = dict(recorded)
    folder = sandbox.make_folder(fields["folder"])
    fields["folder"] = folder
    fields["resources"] = _resources(fields.get("resources", {}))
    fields["after"] = tuple(_handles(fields.get("after", []), sandbox))
    fields["files"] = tuple(_transfer(transfer, folder) for transfer in fields.get("files", []))
    fields["indices"] = tuple(range(*bounds) for bounds in fields.get("indices", []))
    return Batch(**fields)
