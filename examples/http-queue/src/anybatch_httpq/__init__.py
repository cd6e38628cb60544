"""An anybatch backend for a queue with a REST API, whose nodes share no files with the client."""

import base64
import io
import json
import tarfile
import urllib.error
import urllib.request
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any

from anybatch import (
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    QueueFullError,
    RejectedError,
    Shell,
    SpecError,
    State,
    Status,
    UnavailableError,
    UnreadableError,
    hookimpl,
    unknown_state,
)

LIVE = {"queued": State.PENDING, "running": State.RUNNING}
# After these, nothing was done. After any other failure, that is not known.
CERTAIN_ERRORS: dict[int, type[Exception]] = {
    HTTPStatus.UNAUTHORIZED: ConfigError,
    HTTPStatus.UNPROCESSABLE_ENTITY: RejectedError,
    HTTPStatus.TOO_MANY_REQUESTS: QueueFullError,
}


class HttpQueue:
    def __init__(self, shell: Shell, *, url: str, api_key: str, timeout: float = 60) -> None:
        self._url, self._api_key, self._timeout = url.rstrip("/"), api_key, timeout

    @hookimpl
    def capabilities(self) -> Capabilities:
        return Capabilities(
            resources={"cpus"},
            enforces=(),
            max_array_size=1000,
            index_variable="HTTPQ_INDEX",
            shared_filesystem=False,
            site=self._url,
        )

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return f"POST {self._url}/submit {json.dumps(_description(batch))}"

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        inputs = [_packed(transfer.send) for transfer in batch.files]
        rows = self._post("submit", _description(batch) | {"script": batch.script, "inputs": inputs})
        return [row["id"] for row in rows]

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        return [row["id"] for row in self._post("list", {"tokens": [batch.token]})] or None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        return {
            handle: Status(LIVE[row["state"]]) if row["state"] in LIVE else unknown_state(row["state"])
            for handle, row in self._rows(handles).items()
            if row["state"] != "ended"
        }

    @hookimpl
    def fetch(self, handle: Handle, into: Path) -> None:
        for row in self._post("download", {"jobs": [_key(handle)], "folder": f"out.{handle.element}"}):
            with tarfile.open(fileobj=io.BytesIO(base64.b64decode(row["tar"]))) as archive:
                archive.extractall(into, filter="data")

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        self._post("cancel", {"jobs": [_key(handle) for handle in handles]})

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        return {handle: _ended(row) for handle, row in self._rows(handles).items() if row["state"] == "ended"}

    def _rows(self, handles: Sequence[Handle]) -> dict[Handle, Any]:
        listed = self._post("list", {"tokens": sorted({handle.token for handle in handles})})
        rows = {(row["id"], row["token"]): row for row in listed}
        return {handle: rows[_key(handle)] for handle in handles if _key(handle) in rows}

    def _post(self, path: str, body: dict[str, Any]) -> list[Any]:
        """Send one request, once, and return the jobs in its answer."""
        request = urllib.request.Request(f"{self._url}/{path}", json.dumps(body).encode())
        request.add_unredirected_header("Authorization", f"Bearer {self._api_key}")
        try:
            with urllib.request.urlopen(request, timeout=self._timeout) as response:
                answer = response.read()
        except urllib.error.HTTPError as error:
            with error:
                kind = CERTAIN_ERRORS.get(error.code, UnavailableError)
                raise kind(f"{self._url} answered {error.code}: {error.reason}") from None
        except (OSError, HTTPException) as error:
            raise UnavailableError(f"{self._url} gave no answer: {error}") from None
        try:
            return list(json.loads(answer)["jobs"])
        except (ValueError, KeyError, TypeError):
            raise UnreadableError(f"{self._url} answered {answer!r:.200}") from None


def _description(batch: Batch) -> dict[str, Any]:
    if batch.native:
        raise SpecError("the httpq backend has no native options")
    return {"name": batch.name, "token": batch.token, "cpus": batch.resources.cpus or 1}


def _key(handle: Handle) -> tuple[str, str]:
    """Ids are reused, so the token must match too."""
    return handle.id, handle.token


def _packed(folder: Path) -> str:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
        archive.add(folder, arcname=folder.name)
    return base64.b64encode(data.getvalue()).decode()


def _ended(row: Any) -> ExitInfo:
    if row["cancelled"]:
        return ExitInfo(State.CANCELLED)
    if row["code"] < 0:
        return ExitInfo(State.FAILED, signal=-row["code"])
    return ExitInfo(State.FAILED if row["code"] else State.SUCCEEDED, exit_code=row["code"])
