"""The entry point of the Python API."""

import contextlib
import functools
import itertools
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from anybatch import _config as configuration
from anybatch._client import clean as cleaning
from anybatch._client import resubmit as retrying
from anybatch._client import selection
from anybatch._client import snapshots as views
from anybatch._client import submit as intake
from anybatch._client import watch as waiting
from anybatch._client.job import Job
from anybatch._client.resolve import Resolver
from anybatch._client.snapshots import Snapshot
from anybatch._config import Config
from anybatch._engine import control, keeper
from anybatch._engine import forced_ends as stopping
from anybatch._engine.accounting import Accountant
from anybatch._engine.cluster import Site
from anybatch._engine.dispatch import Refused
from anybatch._engine.loop import Loop
from anybatch._journal.database import IN, Journal, JournalError, decode_info, many
from anybatch._model import fields
from anybatch._model.spec import JobSpec, restore
from anybatch._model.units import parse_duration
from anybatch._model.values import Capabilities, ExitInfo, State
from anybatch._plugins import detection
from anybatch._spool import layout as spool
from anybatch.errors import AnybatchError, ConfigError, SpecError, suggest

Jobs = Job | str | Iterable[Job | str]
"""A job or an id, or several."""

_STEP_SECONDS = 0.05
_count = fields.whole(1, intake.MAX_JOBS)
_index = fields.whole(0, 10**15)


class Client:
    """Submits jobs and follows them. Any client can carry on for any other, on any later day.

    It is thread-safe. It starts no thread, installs no signal handler and changes no logging set-up,
    so jobs that wait to be sent move on only during its calls, or under the keeper (see `detach`).

    Args:
        backend: The default is the configured one, or else the scheduler that is detected.
        profile: A profile of the configuration.
        state_dir: The folder of the journal.
        spool_dir: A folder that the nodes can reach.
        config: Further settings, shaped like the configuration file.
    """

    def __init__(
        self,
        backend: str | None = None,
        *,
        profile: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        spool_dir: str | os.PathLike[str] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(config, Mapping | None):
            raise ConfigError("config takes a dict of settings: name a file in ANYBATCH_CONFIG instead")
        folders = {"state_dir": state_dir, "spool_dir": spool_dir}
        overrides = {
            **(config or {}),
            **{name: value for name, value in folders.items() if value is not None},
        }
        self._config = own = configuration.load(backend, profile, overrides)
        self._overrides = overrides = {**overrides, "state_dir": own.state_dir}

        @functools.cache
        def configure(name: str | None) -> Config:
            if name == own.profile:
                return own
            try:
                return configuration.load(None, name, overrides, use_default_profile=False)
            except ConfigError:  # an older job's profile is gone
                return own

        self._journal = Journal(own.state_dir)
        self._loop = Loop(self._journal, configure)
        self._accountant = Accountant(self._loop)
        self._environments: dict[int, Any] = {}
        self._next_step = 0.0
        if backend is not None:
            _ = self._site

    def __repr__(self) -> str:
        return f"Client({self._config.backend!r}, state_dir={str(self._config.state_dir)!r})"

    @functools.cached_property
    def backend(self) -> str:
        """The name of the backend that this client submits to."""
        return self._config.backend or detection.detect(self._config)

    @property
    def capabilities(self) -> Capabilities:
        """What that backend can do here. It may raise `UnavailableError`."""
        return self._site.capabilities

    @property
    def _site(self) -> Site:
        return self._loop.site(self.backend, self._config.profile)

    def submit(self, spec: JobSpec) -> Job:
        """Submit one job. See `submit_many`."""
        return self._submit(self._site, [spec], None)[0]

    def submit_many(
        self,
        specs: Iterable[JobSpec],
        *,
        max_running: int | None = None,
        pack: int | None = None,
        indices: Iterable[int] | None = None,
        label: str | None = None,
        keys: Iterable[str] | None = None,
    ) -> list[Job]:
        """Submit up to 1,000,000 jobs as one group. Those with equal resources go out as arrays.

        It either raises and leaves nothing behind, or returns every job. An outage or a submit limit
        leaves them `pending`, with that reason. A refusal that comes later ends them as `failed`.

        Args:
            specs: The jobs.
            max_running: Run at most this many at once.
            pack: Run this many in turn in each of the scheduler's jobs.
            indices: Each job's index. The default counts from 0.
            label: Any text, by which `jobs` finds them again.
            keys: Any text for each job, given back as `Snapshot.key`.
        """
        found, numbers = _numbered(specs, indices)
        tags = None if keys is None else [fields.text(key, "a key") for key in keys]
        if tags is not None and len(tags) != len(found):
            raise SpecError(f"there are {len(found):,} jobs and {len(tags):,} keys")
        label = None if label is None else fields.text(label, "label")
        options = _options(pack, max_running)
        return self._submit(self._site, found, numbers, label=label, keys=tags, **options) if found else []

    def _submit(
        self,
        site: Site,
        specs: Sequence[JobSpec],
        indices: Sequence[int] | None,
        *,
        defaults: bool = True,
        pack: int | None = None,
        max_running: int | None = None,
        label: str | None = None,
        keys: Sequence[str] | None = None,
    ) -> list[Job]:
        group = intake.draft(Resolver(site, defaults=defaults), self._journal, specs, indices)
        if group.outer:  # the scheduler must not be told to wait for a parent that it has forgotten
            self._loop.step(wait=True)
        self._journal.version()  # makes the folder for the lock
        trouble = site.connect()
        with site.sending(wait=True):
            while True:
                try:
                    pk, first = intake.enter(
                        site, group, pack=pack, max_running=max_running, label=label, keys=keys
                    )
                    break
                except FileExistsError:  # the id is taken
                    group = intake.draft(Resolver(site, defaults=defaults), self._journal, specs, indices)
            jobs = [Job(self, first + n, group.job_id(n)) for n in range(len(specs))]
            try:
                stopping.meet_fates(self._journal)
                if trouble:
                    site.failed("submit", trouble)
                elif not site.paused(eager=True):
                    self._loop.send(site, pk)
            except Refused as refused:
                cleaning.clean(
                    self._journal, self._journal.rows("SELECT * FROM groups WHERE pk = ?", pk), labels=False
                )
                raise refused.error from None
            except JournalError:  # they are safe in it, and the next step carries on
                pass
            except KeyboardInterrupt:
                self._journal.rows("UPDATE jobs SET fate = 'cancelled' WHERE grp = ? AND phase < 2", pk)
                stopping.meet_fates(self._journal)
                raise
        return jobs

    def resolve(self, specs: Iterable[JobSpec]) -> Iterator[JobSpec | AnybatchError]:
        """For each spec, what would be submitted after defaults and policies, or why it would not."""
        resolver = Resolver(self._site)
        for spec in specs:
            try:
                yield restore(resolver.resolve(spec)[0])
            except ConfigError:
                raise
            except AnybatchError as error:
                yield error

    def preview(
        self,
        specs: Iterable[JobSpec],
        *,
        max_running: int | None = None,
        pack: int | None = None,
        indices: Iterable[int] | None = None,
    ) -> str:
        """What `submit_many` would send, as text for a person. Nothing is submitted."""
        from anybatch._client import preview

        found, numbers = _numbered(specs, indices)
        group = intake.draft(Resolver(self._site), self._journal, found, numbers)
        return "\n".join(preview.lines(self._site, group, **_options(pack, max_running)))

    def _pks(self, jobs: Jobs) -> list[int]:
        found = []
        for job in _each(jobs):
            if isinstance(job, Job) and job._client._journal.path == self._journal.path:
                found.append(job._pk)
            else:
                found += selection.select(self._journal, job.id if isinstance(job, Job) else job)
        return found

    def _jobs(self, pks: Iterable[int]) -> list[Job]:
        return [Job(self, pk, id) for pk, id in selection.identify(self._journal, pks)]

    def get(self, id: str) -> Job:
        """The one job with this id or name. `"last"` is the latest."""
        pks = selection.select(self._journal, id)
        if len(pks) > 1:
            example = self._jobs(pks[:1])[0].id
            raise SpecError(f"{id} stands for {len(pks):,} jobs: name one, such as {example}")
        return self._jobs(pks)[0]

    def jobs(
        self,
        *ids: str,
        state: State | str | Iterable[State | str] | None = None,
        label: str | None = None,
        since: datetime | None = None,
    ) -> list[Job]:
        """The journal's jobs in the order of submission: all, or those that match every argument.

        Args:
            ids: Ids of jobs or groups, names, or `"last"`.
            state: One state or several.
            label: The label that they were submitted with.
            since: They were submitted at this time or later.
        """
        tests: dict[str, Any] = {}
        if ids:
            tests[f"j.pk {IN}"] = many(self._pks(ids))
        if state is not None:
            states = [state] if isinstance(state, str) else list(state)
            for word in set(states) - set(State):
                raise SpecError(f"unknown state {word!r}{suggest(str(word), map(str, State))}")
            tests[f"j.state {IN}"] = many(states)
            self._step_if_due()
        if label is not None:
            tests["g.label = ?"] = os.fsencode(label)
        if since is not None:
            if not isinstance(since, datetime):
                raise SpecError(f"since takes a datetime, not {since!r:.60}")
            tests["g.created >= ?"] = since.timestamp()
        query = f"SELECT j.pk FROM groups g JOIN jobs j ON g.pk = j.grp WHERE {' AND '.join(tests) or 1}"
        return self._jobs(pk for (pk,) in self._journal.rows(query, *tests.values()))

    def snapshots(self, jobs: Jobs, *, usage: bool = False) -> Iterator[Snapshot]:
        """All that is known of these jobs, in the order of submission. `usage` also asks accounting."""
        pks = set(self._pks(jobs))
        self._step_if_due()
        if usage:
            self._accountant.complete(list(pks))
        return views.snapshots(self._journal, pks)

    def counts(self, jobs: Jobs) -> Counter[State]:
        """How many of these jobs are in each state."""
        self._step_if_due()
        query = f"SELECT state, count(*) FROM jobs WHERE pk {IN} GROUP BY state"
        return Counter(
            {State(state): count for state, count in self._journal.rows(query, many(self._pks(jobs)))}
        )

    def poll(self) -> None:
        """Take one step of the loop: read records, ask the scheduler if due, and send what is ready."""
        self._loop.step(wait=True)

    def _step_if_due(self) -> None:
        if (began := time.monotonic()) >= self._next_step:
            self._loop.step()
            self._next_step = time.monotonic() + max(_STEP_SECONDS, min(1.0, time.monotonic() - began))

    def as_completed(self, jobs: Jobs, timeout: float | None = None) -> Iterator[Job]:
        """Yield each job as it ends. Raises `TimeoutError` once `timeout` seconds have passed.

        An outage is waited out. Answers that keep being unreadable give a warning. If a person has to
        mend something, such as an expired login, it raises `ConfigError` and leaves the jobs as they are.
        """
        by_key = {}
        for item in _each(jobs):
            pks = self._pks(item)
            by_key.update(
                {pks[0]: item} if isinstance(item, Job) else {job._pk: job for job in self._jobs(pks)}
            )
        return (by_key[pk] for pk in waiting.ends(self._loop, by_key, waiting.deadline(timeout)))

    def wait(self, jobs: Jobs, timeout: float | None = None) -> list[ExitInfo]:
        """Wait for all of these jobs, and return how each ended. It raises as `as_completed` does."""
        pks = self._pks(jobs)
        for _ in waiting.ends(self._loop, set(pks), waiting.deadline(timeout)):
            pass
        query = "SELECT info FROM json_each(?) e LEFT JOIN jobs ON pk = e.value ORDER BY e.key"
        stored = [info for (info,) in self._journal.rows(query, many(pks))]
        if None in stored:
            raise SpecError("some of these jobs were removed by `anybatch clean`")
        return [decode_info(info) for info in stored]

    def cancel(self, jobs: Jobs) -> None:
        """Cancel these jobs. One that has ended is no error, and one that runs takes a moment to end.

        It raises `UnavailableError` if the scheduler cannot be told now, and `ConfigError` if it will not
        listen to this user. The wish is in the journal by then: jobs that had not started never will, and
        the next step of any client delivers the rest.
        """
        control.cancel(self._loop, self._pks(jobs))

    def retry(self, jobs: Jobs, **changes: Any) -> list[Job]:
        """Make new jobs of those that ended and did not succeed, with these fields changed.

        Dependencies among them are kept, and so are their indices, labels, keys, `pack` and `max_running`.
        """
        self._step_if_due()
        return retrying.retry(self, self._pks(jobs), fields.normalise(changes))

    def detach(self) -> bool:
        """Start the keeper if jobs need a client, such as for retries or dependencies.

        Returns False if they do and the site forbids a keeper. Then keep a client waiting, or run
        `anybatch wait --all` from cron.
        """
        covered = True
        for route in self._loop.needy():
            if site := self._loop.here(route):
                if site.config.scheduler.keeper:
                    keeper.start(self._config.state_dir, site.key, site.name, self._overrides)
                else:
                    covered = False
        return covered

    def folder(self, label: str) -> Path:
        """A private folder in the spool for the jobs with this label. `clean` removes it with them."""
        return spool.make_label_folder(self._config.spool_dir, fields.text(label, "label"))

    def clean(self, older_than: str | timedelta | None = None) -> int:
        """Forget ended groups and delete their files in the spool. Returns the number of jobs.

        It never touches an open job, a job that an open one waits for, or a file that a job named.
        """
        seconds = parse_duration(older_than, "older_than").total_seconds() if older_than else 0
        with contextlib.suppress(ConfigError):
            self.poll()
        return cleaning.clean(self._journal, cleaning.removable(self._journal, seconds))


def _each(jobs: Jobs) -> Iterator[Job | str]:
    for job in jobs if isinstance(jobs, Iterable) and not isinstance(jobs, str) else [jobs]:
        if not isinstance(job, Job | str):
            raise SpecError(f"expected a Job or its id, not {job!r:.60}")
        yield job


def _options(pack: int | None, max_running: int | None) -> dict[str, Any]:
    given = {"pack": pack, "max_running": max_running}
    found = {name: None if value is None else _count(value, name) for name, value in given.items()}
    return found | {"pack": None} if found["pack"] == 1 else found


def _numbered(specs: Iterable[JobSpec], indices: Iterable[int] | None) -> tuple[list[JobSpec], Sequence[int]]:
    if isinstance(specs, str) or not isinstance(specs, Iterable):
        raise SpecError("submit_many takes a list of JobSpecs: for one job, use submit")
    found = list(itertools.islice(specs, intake.MAX_JOBS + 1))
    if len(found) > intake.MAX_JOBS:
        raise SpecError(f"more than {intake.MAX_JOBS:,} jobs in one call: split them over several")
    if indices is None:
        return found, range(len(found))
    numbers = [_index(index, "an index") for index in itertools.islice(indices, len(found) + 1)]
    if not len(set(numbers)) == len(numbers) == len(found):
        raise SpecError(f"indices must give each of the {len(found):,} jobs a number of its own")
    return found, numbers
