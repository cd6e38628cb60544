"""Checks the jobs of one call, and joins them into a group that is ready for the journal."""

import os
import secrets
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from anybatch._client import lookup
from anybatch._client.job_scripts.reader import JobScript
from anybatch._client.resolve import Resolved, Resolver
from anybatch._client.scripts import ScriptFinder
from anybatch._engine.cluster import Cluster
from anybatch._journal import Journal
from anybatch._model import fields
from anybatch._model.spec import JobSpec
from anybatch._spool import layout
from anybatch._spool.layout import JobNames
from anybatch.errors import RejectedError, SpecError

MAX_EDGES = 5_000_000

_ID_LENGTH = 6
_DEFAULT_NAME_LENGTH = 60

Parents = dict[int, bool]
"""A job's parents, each with whether it has to succeed."""


def _new_id() -> str:
    """A letter and then a digit come first, so that it is neither a number nor a word."""
    start = secrets.choice(string.ascii_lowercase) + secrets.choice(string.digits)
    rest = (secrets.choice(string.ascii_lowercase + string.digits) for _ in range(_ID_LENGTH - len(start)))
    return start + "".join(rest)


@dataclass
class Draft:
    """A group that is checked, and not yet in the journal. A job is known by its position in the call.

    Attributes:
        numbered: Whether its jobs' ids have an index.
        specs: Each job's fields, encoded, without `env`.
        requests: Each job's request, or `None` for a barrier.
        envs: The number of each job's `env` in `distinct_envs`, if it has one.
        parents_within: For the jobs that have them, the parents in this call, by position.
        parents_outside: Likewise those of earlier calls, by key.
        scripts: The scripts that its jobs start.
        job_scripts: Those of them whose directives were read, each once.
        needs_client: Whether a job has retries or dependencies.
        inherits_env: Whether any job may want the submitter's environment.
    """

    id: str
    numbered: bool
    indices: Sequence[int]
    names: list[bytes] = field(default_factory=list)
    specs: list[str] = field(default_factory=list)
    requests: list[str | None] = field(default_factory=list)
    envs: list[int | None] = field(default_factory=list)
    distinct_envs: dict[tuple[tuple[str, str], ...], int] = field(default_factory=dict)
    parents_within: dict[int, Parents] = field(default_factory=dict)
    parents_outside: dict[int, Parents] = field(default_factory=dict)
    scripts: ScriptFinder = field(default_factory=ScriptFinder)
    job_scripts: dict[JobScript, None] = field(default_factory=dict)
    needs_client: bool = False
    inherits_env: bool = False

    def job_id(self, position: int) -> str:
        return f"{self.id}.{self.indices[position]}" if self.numbered else self.id

    def depths(self) -> dict[int, int]:
        """For the jobs that have parents in this call, the length of the longest chain of those."""
        depths: dict[int, int] = {}
        for position, parents in self.parents_within.items():
            depths[position] = 1 + max(depths.get(parent, 0) for parent in parents)
        return depths


class _Named(NamedTuple):
    """The jobs that a parent's id or name stands for, and the ids by which to remember them."""

    pks: Sequence[int]
    ids: list[str]


def make(
    resolver: Resolver, journal: Journal, specs: Sequence[JobSpec], indices: Sequence[int] | None
) -> Draft:
    """Check every job. `indices` is `None` for a single job, whose id has no index."""
    draft = Draft(_new_id(), numbered=indices is not None, indices=indices or [0])
    builder = _Builder(draft, journal, resolver._cluster)
    for position, spec in enumerate(specs):
        try:
            resolved = resolver.resolve(spec)
        except (SpecError, RejectedError) as error:
            if len(specs) == 1:
                raise
            raise type(error)(f"job {draft.indices[position]}: {error}") from None
        builder.add(position, spec, resolved)
    return draft


class _Builder:
    """Adds jobs to a draft, and checks what concerns several of them."""

    def __init__(self, draft: Draft, journal: Journal, cluster: Cluster) -> None:
        self._cluster = cluster
        self._draft = draft
        self._journal = journal
        self._positions: dict[int, int] = {}  # the first, by the identity of the spec
        self._copies: dict[int, list[int]] = {}  # the others, if it is given more than once
        self._named: dict[str, _Named] = {}
        self._writers: dict[str, int] = {}  # the position of the job that names a file, by its path
        self._parents: set[int] = set()  # the identities of the specs that a job waits for
        self._edges = 0

    def add(self, position: int, spec: JobSpec, resolved: Resolved) -> None:
        draft, job = self._draft, resolved.fields
        if id(spec) in self._parents:
            raise SpecError(
                f"job {draft.indices[position]} is the same JobSpec as an earlier job's parent, so it is "
                "unclear which that one waits for: put every copy before it, or make a new JobSpec"
            )
        name = job.get("name") or _default_name(job.get("command"))
        for kind in ("after_any", "after"):  # in this order, so that a parent in both has to succeed
            if kind in job:
                job[kind] = self._link(position, kind, job[kind])
        if "stdout" in job or "stderr" in job:
            self._claim_files(position, job, JobNames(draft.job_id(position), draft.indices[position], name))
        if self._positions.setdefault(id(spec), position) != position:
            self._copies.setdefault(id(spec), []).append(position)
        if resolved.script:
            draft.job_scripts[resolved.script] = None
        draft.scripts.add(position, job, resolved.script.setting if resolved.script else None)
        env = job.pop("env", None)
        number = draft.distinct_envs.setdefault(tuple(env.items()), len(draft.distinct_envs)) if env else None
        draft.envs.append(number)
        draft.names.append(os.fsencode(name))
        draft.specs.append(fields.encode(job))
        draft.requests.append(resolved.request)
        if job.get("retries") or self._edges:
            draft.needs_client = True
        if job.get("inherit_env", True):
            draft.inherits_env = True

    def _link(self, position: int, kind: str, parents: Sequence[str | JobSpec]) -> list[str]:
        """Note a job's parents, and return their ids."""
        draft, must_succeed, ids = self._draft, kind == "after", []
        for parent in parents:
            if isinstance(parent, str):
                named = self._look_up(parent)
                draft.parents_outside.setdefault(position, {}).update(dict.fromkeys(named.pks, must_succeed))
                self._edges += len(named.pks)
                ids += named.ids
            elif id(parent) in self._positions:
                for earlier in (self._positions[id(parent)], *self._copies.get(id(parent), ())):
                    draft.parents_within.setdefault(position, {})[earlier] = must_succeed
                    self._edges += 1
                    ids.append(draft.job_id(earlier))
                self._parents.add(id(parent))
            else:
                raise SpecError(
                    f"{kind} names a JobSpec that is not earlier in this call: name its Job instead"
                )
        if self._edges > MAX_EDGES:
            raise SpecError(
                f"more than {MAX_EDGES:,} dependencies in one call: join the parents with a barrier"
            )
        return ids

    def _look_up(self, parent: str) -> _Named:
        if parent not in self._named:
            pks = lookup.find(self._journal, parent, lambda: self._cluster)
            if lookup.is_id(self._journal, parent):
                self._named[parent] = _Named(pks, [parent])
            else:  # a name may mean other jobs tomorrow
                self._named[parent] = _Named(pks, [id for _, id in self._journal.jobs.ids(pks)])
        return self._named[parent]

    def _claim_files(self, position: int, job: dict[str, Any], names: JobNames) -> None:
        for stream in ("stdout", "stderr"):
            if path := layout.named_path(job, stream, names):
                _refuse_to_empty_an_input(job, names, stream, path)
                path = os.path.normpath(path)
                if self._writers.setdefault(path, position) != position and path != os.devnull:
                    raise SpecError(f"two jobs would write {path}: put {{index}} or {{id}} in {stream}")


def _refuse_to_empty_an_input(job: dict[str, Any], names: JobNames, stream: str, path: str) -> None:
    """A stream's file is emptied before the command starts."""
    inputs = {os.path.join(job["cwd"], each): "an input" for each in job.get("inputs", ())}
    if stdin := layout.named_path(job, "stdin", names):
        inputs[stdin] = "stdin"
    for other, role in inputs.items():
        if _is_same_file(path, other):
            raise SpecError(
                f"{path} is both {role} and {stream}, which would empty it: write to another file"
            )


def _is_same_file(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second) and os.path.isfile(first)
    except OSError:  # a parent may yet make it
        return os.path.realpath(first) == os.path.realpath(second)


def _default_name(command: str | Sequence[str] | None) -> str:
    if command is None:
        return "barrier"
    program = command.split(None, 1)[0] if isinstance(command, str) else command[0]
    return program.rpartition("/")[2][:_DEFAULT_NAME_LENGTH] or "job"
