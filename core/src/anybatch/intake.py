"""Checks the jobs of one call and enters them in the journal as a group."""

import json
import os
import re
import secrets
import string
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from anybatch import entries, fields, selection, spool
from anybatch.errors import ConfigError, RejectedError, SpecError
from anybatch.journal import ENDED, IN, Journal, many
from anybatch.loop.ledger import blame
from anybatch.loop.site import Site
from anybatch.model import State
from anybatch.spec import JobSpec, restore
from anybatch.units import format_duration, format_size

MAX_JOBS = 1_000_000
MAX_EDGES = 5_000_000
_MAX_DEPTH = 100  # of a chain that the scheduler is asked to order; the client holds the rest back
_DIRECTIVE = re.compile(r"^#(?:\$|[A-Z]{3,8})[ \t]+-", re.MULTILINE)


def new_id() -> str:
    """Six characters: a letter, then a digit, so that it is neither a number nor a word."""
    symbols = string.ascii_lowercase + string.digits
    return (
        secrets.choice(symbols[:26])
        + secrets.choice(symbols[26:])
        + "".join(secrets.choice(symbols) for _ in range(4))
    )


def _shown(name: str, value: Any) -> str:
    if isinstance(value, timedelta):
        return format_duration(value)
    return format_size(value) if name in ("memory", "disk") else str(value)


def _inside(path: str, cwd: str, name: str) -> str:
    relative = os.path.relpath(os.path.join(cwd, path), cwd)
    if relative.split("/")[0] in (".", ".."):
        raise SpecError(
            f"{name}: {path!r} is not inside the working folder {cwd}; move it or link to it there"
        )
    return relative


def _check_together(job: dict[str, Any]) -> None:
    """The rules that span fields. Fills in what one field implies for another."""
    if job.get("nodes") == 1:
        del job["nodes"]
    if job.get("gpus") == 0:
        del job["gpus"]
        job.pop("gpu_type", None)
    if "gpu_type" in job:
        job.setdefault("gpus", 1)
    if (ranks := job.get("ranks_per_node")) and job.setdefault("cpus", ranks) % ranks:
        raise SpecError(f"cpus is per node, so {job['cpus']} must be a multiple of ranks_per_node ({ranks})")
    if "warn_before" in job and not job.get("time", timedelta()) > job["warn_before"]:
        raise SpecError("warn_before needs a time limit that is longer than it: set time")
    if job.get("join_output") and "stderr" in job:
        raise SpecError("join_output sends stderr to stdout: leave out one of join_output and stderr")
    if job.get("grow", 1) > 1 and job.get("retries") and "memory" not in job and "time" not in job:
        raise SpecError("grow multiplies memory and time: set at least one of them")
    for name in ("inputs", "outputs"):
        if name in job:
            job[name] = tuple(_inside(path, job["cwd"], name) for path in job[name])
    command = job["command"]
    if "prefix" in job and isinstance(command, str) and len(os.fsencode(command)) > fields.MAX_WORD - 1000:
        raise SpecError("behind a prefix a shell command has at most 127 KiB: put it in a script")


class Resolver:
    """Gives a spec its defaults, lets the policies change it, and checks the result."""

    def __init__(self, site: Site, *, defaults: bool = True) -> None:
        if site.backend.policy_error:
            raise ConfigError(site.backend.policy_error)
        self._site = site
        self._defaults = site.config.defaults if defaults else {}
        self._adjusts = site.backend.adjusts
        self._connected = site.connect() is None
        self._folders: dict[Any, str] = {}
        self._present: set[str] = set()
        self._requests: dict[Any, str] = {}
        self._programs: set[tuple[str, str]] = set()
        self._warned = False

    def resolve(self, spec: JobSpec) -> tuple[dict[str, Any], str | None]:
        """The job's fields, and its request. A barrier has none."""
        if not isinstance(spec, JobSpec):
            raise SpecError(f"expected a JobSpec, not {spec!r:.60}: write JobSpec(command)")
        if spec.command is None:
            return {k: v for k, v in vars(spec).items() if k in ("name", "after", "after_any")}, None
        job = fields.layer(self._defaults, vars(spec))
        job["cwd"] = self._folder(job.get("cwd"))
        if self._adjusts:
            job = dict(vars(self._site.backend.adjust(restore(job))))
            if "command" not in job:
                raise ConfigError("a site policy removed the job's command")
            job["cwd"] = self._folder(job.get("cwd"))
        _check_together(job)
        for name, limit in self._site.config.limits.items():
            if name in job and job[name] > limit:
                raise RejectedError(
                    f"{name} {_shown(name, job[name])} is above the limit of {_shown(name, limit)} "
                    f"in {self._site.config.sources['limits', name]}: ask for less"
                )
        if "after" not in job and "after_any" not in job:  # a parent may yet make these
            self._require(
                job["cwd"], os.path.isdir, "the working folder {} does not exist: make it, or change cwd"
            )
            for path in job.get("inputs", ()):
                self._require(f"{job['cwd']}/{path}", os.path.exists, "the input {} does not exist")
            if "{" not in (stdin := job.get("stdin", "{")):
                self._require(
                    os.path.join(job["cwd"], stdin), os.path.exists, "the stdin file {} does not exist"
                )
        self._warn_of_directives(job)
        return job, self._request(job)

    def _folder(self, given: Any) -> str:
        if given not in self._folders:
            try:
                self._folders[given] = os.path.abspath(given or ".")
            except OSError:
                raise SpecError(
                    "the current folder no longer exists: change to another, or set cwd"
                ) from None
        return self._folders[given]

    def _require(self, path: str, test: Callable[[str], bool], message: str) -> None:
        if path not in self._present:
            if not test(path):
                raise SpecError(message.format(path))
            self._present.add(path)

    def _request(self, job: Mapping[str, Any]) -> str:
        asked = {name: job[name] for name in entries.REQUEST if name in job}
        if "native" in asked:
            asked["native"] = {
                name: value for name, value in asked["native"].items() if name == self._site.name
            }
        key = fields.encode(asked) if "native" in asked else tuple(asked.items())
        if key not in self._requests:
            self._requests[key] = request = fields.encode({k: v for k, v in asked.items() if v != {}})
            if self._connected:
                self._site.check(request)
        return self._requests[key]

    def _warn_of_directives(self, job: Mapping[str, Any]) -> None:
        if self._warned:
            return
        command = job["command"]
        words = command.split(None, 2)[:2] if isinstance(command, str) else command[:2]
        program = words[-1] if words[0].rpartition("/")[2] in ("bash", "sh") else words[0]
        text = command if isinstance(command, str) else ""
        if (job["cwd"], program) not in self._programs and len(self._programs) < 100:
            self._programs.add((job["cwd"], program))
            if os.path.isfile(path := os.path.join(job["cwd"], program)) and os.access(path, os.R_OK):
                with open(path, errors="replace") as file:
                    text += "\n" + file.read(8192)
        if "#" in text and (match := _DIRECTIVE.search(text)):
            self._warned = True
            directive = match[0].split()[0]
            fix = "ask with fields such as cpus and time, or with native"
            warnings.warn(f"anybatch does not read {directive} lines: {fix}", stacklevel=6)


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
