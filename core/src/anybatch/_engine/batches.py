"""Turns jobs into a `Batch` for the backend, and into the files that its script reads."""

import os
import re
import secrets
import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from anybatch._engine import entries
from anybatch._journal.database import Row
from anybatch._model.values import Batch, Capabilities, Handle
from anybatch._spool import layout as spool
from anybatch._spool import script
from anybatch._spool import staged as transfer


def new_token() -> str:
    """Twelve lower-case letters and digits, a letter first."""
    number = secrets.randbits(96)
    symbols = string.ascii_lowercase + string.digits
    return symbols[number % 26] + "".join(symbols[(number >> 8) // 36**n % 36] for n in range(11))


def scheduler_name(token: str, name: str) -> str:
    """A name that is legal on every scheduler, and still tells a person which job it is."""
    return f"{token}-{re.sub(r'[^A-Za-z0-9]+', '_', name)[:24]}".rstrip("_-")


def describe(
    backend: str,
    capabilities: Capabilities,
    *,
    token: str,
    name: str,
    folder: str,
    request: str,
    slots: int,
    pack: int,
    throttle: int | None,
    parents: Sequence[Sequence[Handle]] = (),
) -> Batch:
    """What the backend is given. `parents` are each job's."""
    asked, resources = entries.request(request), entries.resources(request)
    size = -(-slots // (pack or 1))
    if pack and resources.time:
        resources = replace(resources, time=resources.time * min(pack, slots))
    if resources.time and not capabilities.shared_filesystem:
        resources = replace(resources, time=resources.time + transfer.EXTRA_TIME)
    after = tuple(dict.fromkeys(handle for handles in parents for handle in handles))
    return Batch(
        script=script.stub(Path(folder), size, capabilities),
        size=size,
        name=name,
        token=token,
        folder=Path(folder),
        resources=resources,
        native=asked.get("native", {}).get(backend),
        after=after,
        paired=1 < size == slots == len(after) and all(len(handles) == 1 for handles in parents),
        max_running=throttle if throttle and throttle < size else None,
        restartable=bool(asked.get("restartable")),
        files=() if capabilities.shared_filesystem else transfer.transfers(folder, size),
    )


def _part(slot: int, row: Row, own: Sequence[Mapping[str, str]], checks: Sequence[str]) -> script.Part:
    fields, job_id = entries.attempt_fields(row), entries.job_id(row)
    stdout, stderr = entries.streams(row, fields)
    return script.Part(
        slot=slot,
        id=job_id,
        index=row["idx"],
        attempt=row["attempt"],
        fields=fields,
        env={} if row["env"] is None else own[row["env"]],
        cwd=fields["cwd"],
        stdin=spool.named_path(fields, "stdin", job_id, row["idx"], entries.name(row)) or os.devnull,
        stdout=stdout,
        stderr="" if stderr == stdout else stderr,
        parents=checks,
    )


def write(
    batch: Batch,
    capabilities: Capabilities,
    rows: Sequence[Row],
    checks: Iterable[Sequence[str]],
    *,
    environment: tuple[Mapping[str, str], Sequence[Mapping[str, str]]],
    bell: str,
    pack: int,
) -> None:
    """Write the batch's folder."""
    folder, shared = str(batch.folder), capabilities.shared_filesystem
    inherited, own = environment
    parts = [_part(slot, row, own, check) for slot, (row, check) in enumerate(zip(rows, checks, strict=True))]
    if not shared:
        parts = [transfer.stage(folder, part, part.slot // (pack or 1)) for part in parts]
    texts = script.elements(parts, pack or 1, carried=not shared)
    per_part, files = script.part_files(texts) if shared else (1, [])
    run = script.run_file(
        token=batch.token,
        bell=bell,
        resources=entries.resources(rows[0]["request"]),
        capabilities=capabilities,
        inherited=inherited if parts[0].fields.get("inherit_env", shared) else {},
        sender=os.environ if shared else (),
        restartable=batch.restartable,
        pack=min(pack, len(rows)),
        ticks=bool(batch.resources.time and not shared)
        or any("warn_before" in part.fields for part in parts),
        per_part=per_part,
    )
    if shared:
        spool.write_batch(folder, run, files, len(rows), {entries.log_folder(row) for row in rows})
    else:
        transfer.write(folder, run, texts)
