"""Joins the jobs of one call into a group, and enters it in the journal."""

import json
import os
import secrets
import string
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from anybatch._client import selection
from anybatch._client.resolve import Resolver
from anybatch._engine import entries
from anybatch._engine.cluster import Site
from anybatch._engine.ledger import blame
from anybatch._journal.database import ENDED, IN, Journal, many
from anybatch._model import fields
from anybatch._model.spec import JobSpec
from anybatch._model.values import State
from anybatch._spool import layout as spool
from anybatch.errors import RejectedError, SpecError

MAX_JOBS = 1_000_000
MAX_EDGES = 5_000_000
_MAX_DEPTH = 100  # of a chain that the scheduler is asked to order; the client holds the rest back


def new_id() -> str:
    """Six characters: a letter, then a digit, so that it is neither a number nor a word."""
    symbols = string.ascii_lowercase + string.digits
    return (
        secrets.choice(symbols[:26])
        + secrets.choice(symbols[26:])
        + "".join(secrets.choice(symbols) for _ in range(4))
    )


@dataclass
class Draft:
    """A group that is checked, and not yet in the journal. Lists are by position."""

    id: str
    numbered: bool
    indices: Sequence[int]
    names: list[bytes] = field(default_factory=list)
    specs: list[str] = field(default_factory=list)
    requests: list[str | None] = field(default_factory=list)
    envs: list[int | None] = field(default_factory=list)
    own: dict[tuple[tuple[str, str], ...], int] = field(default_factory=dict)
    inner: dict[int, dict[int, bool]] = field(default_factory=dict)  # parents by position; True for `after`
    outer: dict[int, dict[int, bool]] = field(default_factory=dict)  # parents by key
    kept: bool = False
    inherits: bool = False

    def job_id(self, position: int) -> str:
        """The id of one of its jobs."""
        return f"{self.id}.{self.indices[position]}" if self.numbered else self.id


def _default_name(command: str | Sequence[str] | None) -> str:
    if command is None:
        return "barrier"
    first = command.split(None, 1)[0] if isinstance(command, str) else command[0]
    return first.rpartition("/")[2][:60] or "job"


def draft(
    resolver: Resolver, journal: Journal, specs: Sequence[JobSpec], indices: Sequence[int] | None
) -> Draft:
    """Check every job. `indices` is `None` for a single job, whose id has no index."""
    found = Draft(new_id(), indices is not None, indices or [0])
    positions: dict[int, int] = {}
    selected: dict[str, tuple[list[int], list[str]]] = {}
    files: dict[str, int] = {}
    edges = 0
    for position, spec in enumerate(specs):
        try:
            job, request = resolver.resolve(spec)
        except (SpecError, RejectedError) as error:
            raise (
                type(error)(f"job {found.indices[position]}: {error}") if len(specs) > 1 else error
            ) from None
        name = job.get("name") or _default_name(job.get("command"))
        for kind in ("after_any", "after"):
            ids = []
            for parent in job.get(kind, ()):
                if isinstance(parent, str):
                    if parent not in selected:
                        pks = selection.select(journal, parent)
                        named = [parent] if selection.is_id(journal, parent) else selection.ids(journal, pks)
                        selected[parent] = pks, named
                    found.outer.setdefault(position, {}).update(
                        dict.fromkeys(selected[parent][0], kind == "after")
                    )
                    edges += len(selected[parent][0])
                    ids += selected[parent][1]
                elif id(parent) in positions:
                    found.inner.setdefault(position, {})[positions[id(parent)]] = kind == "after"
                    edges += 1
                    ids.append(found.job_id(positions[id(parent)]))
                else:
                    raise SpecError(
                        f"{kind} names a JobSpec that is not earlier in this call: name its Job instead"
                    )
            if ids:
                job[kind] = ids
        if edges > MAX_EDGES:
            raise SpecError(
                f"more than {MAX_EDGES:,} dependencies in one call: join the parents with a barrier"
            )
        for stream in ("stdout", "stderr"):
            if path := spool.named_path(job, stream, found.job_id(position), found.indices[position], name):
                path = os.path.normpath(path)
                if files.setdefault(path, position) != position and path != os.devnull:
                    raise SpecError(f"two jobs would write {path}: put {{index}} or {{id}} in {stream}")
        env = job.pop("env", None)
        positions[id(spec)] = position
        found.envs.append(found.own.setdefault(tuple(env.items()), len(found.own)) if env else None)
        found.names.append(os.fsencode(name))
        found.specs.append(fields.encode(job))
        found.requests.append(request)
        found.kept = found.kept or bool(job.get("retries"))
        found.inherits = found.inherits or job.get("inherit_env", True)
    found.kept = found.kept or bool(edges)
    return found


def enter(
    site: Site,
    group: Draft,
    *,
    pack: int | None,
    max_running: int | None,
    label: str | None,
    keys: Sequence[str] | None,
) -> tuple[int, int]:
    """Write the group to the spool and the journal. Returns its key and its first job's."""
    journal, root, now = site.journal, site.config.spool_dir, time.time()
    if journal.rows("SELECT 1 FROM groups WHERE id = ?", group.id) or not spool.create_group(
        root, group.id, os.environ if group.inherits else {}, [dict(items) for items in group.own]
    ):
        raise FileExistsError(group.id)
    try:
        with journal.transaction():
            site.register()
            first = (journal.value("SELECT seq FROM sqlite_sequence WHERE name = 'jobs'") or 0) + 1
            size = len(group.specs)
            wanted = many({pk for parents in group.outer.values() for pk in parents})
            query = f"SELECT pk, grp, phase, state FROM jobs WHERE pk {IN}"
            outer = {row["pk"]: row for row in journal.rows(query, wanted)}
            pk = journal.insert(
                "groups",
                id=group.id,
                backend=site.name,
                profile=site.config.profile,
                site=site.key,
                spool=os.fsencode(root),
                label=None if label is None else os.fsencode(label),
                created=now,
                first=first,
                size=size,
                numbered=group.numbered,
                open=size,
                pack=pack,
                max_running=max_running,
                parents=json.dumps(sorted({row["grp"] for row in outer.values() if row["phase"] != ENDED})),
                kept=group.kept or bool(pack),
                changed=now,
            )
            stored_keys: Iterable[bytes | None] = map(os.fsencode, keys) if keys else [None] * size
            columns = (
                range(first, first + size),
                group.indices,
                group.names,
                stored_keys,
                group.specs,
                group.envs,
                group.requests,
            )
            query = f"""INSERT INTO jobs (grp, pk, idx, name, key, spec, env, request)
                VALUES ({pk}, ?, ?, ?, ?, ?, ?, ?)"""
            journal.each(query, zip(*columns, strict=True))
            _link(journal, group, first, outer, throttled=bool(max_running))
    except BaseException:
        spool.remove(spool.group_folder(root, group.id))
        raise
    return pk, first


def _link(journal: Journal, group: Draft, first: int, outer: Mapping[int, Any], *, throttled: bool) -> None:
    """Add the edges to open parents, and decide what the ended ones decide."""
    edges, changes = [], []
    depths: dict[int, int] = {}
    blamed: dict[int, str] = {}
    barriers = (position for position, request in enumerate(group.requests) if request is None)
    for position in sorted({*group.inner, *group.outer, *barriers}):
        inner = group.inner.get(position, {})
        parents = {first + parent: strict for parent, strict in inner.items()}
        fate = reason = None
        for parent, strict in group.outer.get(position, {}).items():
            if parent not in outer:
                raise SpecError("a parent was removed by `anybatch clean` just now")
            if outer[parent]["phase"] != ENDED:
                parents[parent] = strict
            elif strict and not fate and (state := State(outer[parent]["state"])) is not State.SUCCEEDED:
                if parent not in blamed:
                    blamed[parent] = blame(next(entries.load(journal, [parent])), state)
                fate, reason = State.SKIPPED, blamed[parent]
        if group.requests[position] is None and not parents and not fate:
            fate = State.SUCCEEDED
        depths[position] = depth = 1 + max((depths.get(parent, 0) for parent in inner), default=0)
        # A child that waited in the scheduler would use one of the places of max_running.
        patient = depth > _MAX_DEPTH or (throttled and bool(inner))
        edges += [(parent, first + position, strict) for parent, strict in parents.items()]
        changes.append((len(parents), patient, fate, reason, first + position))
    journal.each("INSERT INTO edges VALUES (?, ?, ?)", edges)
    journal.each("UPDATE jobs SET waits = ?, patient = ?, fate = ?, fate_reason = ? WHERE pk = ?", changes)
