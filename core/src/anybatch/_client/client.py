"""The entry point of the Python API."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from anybatch._client import arguments, clean, draft, lookup, preview, resubmit, submit, update, waiting
from anybatch._client.arguments import Jobs
from anybatch._client.context import Context
from anybatch._client.job import Job, jobs_for
from anybatch._client.job_scripts import parents, submission
from anybatch._client.job_scripts.submission import Submission
from anybatch._client.overview import Overview
from anybatch._client.receipts import Receipt, receipts_of_jobs, receipts_with_label
from anybatch._client.remote import choose, transport
from anybatch._client.resolve import Resolver
from anybatch._client.selection import Selection
from anybatch._client.snapshots import Attempt, Snapshot, worker_attempts
from anybatch._client.watch import Watch
from anybatch._client.workers import plan_workers
from anybatch._engine import cancels, control, keeper, problems
from anybatch._engine.problems import Problem
from anybatch._model import fields
from anybatch._model.caption import Caption
from anybatch._model.spec import JobSpec, restore
from anybatch._model.units import parse_duration
from anybatch._model.values import Capabilities, ExitInfo, State
from anybatch._plugins import discovery
from anybatch._spool import files
from anybatch._spool.submitter import Submitter
from anybatch.errors import AnybatchError, ConfigError, SpecError


def _overrides(config: object, state_dir: object, spool_dir: object) -> dict[str, Any]:
    if not isinstance(config, Mapping | None):
        raise ConfigError("config takes a dict of settings: name a file in ANYBATCH_CONFIG instead")
    folders = {"state_dir": state_dir, "spool_dir": spool_dir}
    return {**(config or {}), **{name: path for name, path in folders.items() if path is not None}}


def _for_remote(
    backend: str | None = None,
    *extra: object,
    profile: str | None = None,
    state_dir: object = None,
    spool_dir: object = None,
    config: object = None,
    remote: str | None = None,
    **unknown: object,
) -> "Client | None":
    if extra or unknown:  # `Client.__init__` refuses them
        return None
    chosen = choose(remote, profile, _overrides(config, state_dir, spool_dir))
    return transport(chosen).connect(chosen, backend) if chosen else None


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
        remote: [Work on this host](remote.md), where the other arguments then apply. The default is the
            configured one, and `""` is this host.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> "Client":
        """For a remote it gives the plugin's subclass. A program's own subclass has its own arguments."""
        return (_for_remote(*args, **kwargs) if cls is Client else None) or super().__new__(cls)

    def __init__(
        self,
        backend: str | None = None,
        *,
        profile: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        spool_dir: str | os.PathLike[str] | None = None,
        config: Mapping[str, Any] | None = None,
        remote: str | None = None,
    ) -> None:
        overrides = _overrides(config, state_dir, spool_dir)
        if type(self) is not Client and (chosen := choose(remote, profile, overrides)):
            raise ConfigError(f"a subclass of Client cannot work on {chosen.host}: use Client itself")
        self._context = Context(backend, profile, overrides)
        if backend is not None:
            self._context.cluster()  # a backend that was named and cannot be loaded is an error now

    def __repr__(self) -> str:
        config = self._context.config
        return f"Client({config.backend!r}, state_dir={str(config.state_dir)!r})"

    @property
    def backend(self) -> str:
        """The name of the backend that this client submits to."""
        return self._context.backend

    @property
    def remote(self) -> str | None:
        """The host that keeps its journal and submits its jobs, unless that is this one."""
        return None

    @property
    def capabilities(self) -> Capabilities:
        """What that backend can do here. It may raise `UnavailableError`."""
        return self._context.cluster().capabilities

    @property
    def defaults(self) -> Mapping[str, Any]:
        """The fields that the configuration gives each job."""
        return self._context.config.defaults

    # Submitting

    def submit(self, spec: JobSpec) -> Job:
        """Submit one job. See `submit_many`."""
        return submit.submit_group(self._context, self._context.cluster(), [spec], submit.Options())[0]

    def submit_many(
        self,
        specs: Iterable[JobSpec],
        *,
        max_running: int | None = None,
        pack: int | None = None,
        indices: Iterable[int] | None = None,
        label: str | None = None,
        keys: Iterable[str] | None = None,
        submitter: Submitter | None = None,
        captions: Iterable[Caption] | None = None,
        replaces: Iterable[Job | Receipt | None] | None = None,
        receipts: bool = False,
        workers: int | None = None,
        slots: int | None = None,
        worker_time: str | timedelta | None = None,
        worker_python: str | os.PathLike[str] | None = None,
        worker_pool: str | None = None,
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
            submitter: What the jobs inherit. The default is what this process has now.
            captions: How the commands are to show each job.
            replaces: For each job, the earlier one whose next try it is, or `None`. That one is not
                cancelled.
            receipts: Have `clean` leave a `Receipt` of each job. It needs a `label`.
            workers: Run them all in this many of the scheduler's jobs, which each take the next free one.
            slots: Each worker has room for this many of the largest job. The default is 1.
            worker_time: Each worker's time limit, in place of a configured `time`. The default follows from
                the jobs' limits.
            worker_python: The Python that the nodes run the workers with. The default is this one.
            worker_pool: Groups that give the same name have at most `workers` between them at any time.
                The oldest is served first.
        """
        specs = arguments.specs(specs)
        options = submit.Options(
            indices=arguments.indices(indices, len(specs)),
            keys=arguments.user_keys(keys, len(specs)),
            label=None if label is None else fields.text(label, "label"),
            pack=arguments.pack(pack),
            max_running=arguments.count(max_running, "max_running"),
            submitter=arguments.submitter(submitter),
            captions=arguments.captions(captions, specs),
            replaces=arguments.replaced(self._context, replaces, len(specs)),
            receipts=bool(receipts),
            workers=plan_workers(workers, slots, worker_time, worker_python, pack, max_running, worker_pool),
        )
        if receipts and label is None:
            raise SpecError("receipts are found by their label: give one")
        if not specs:
            return []
        return submit.submit_group(self._context, self._context.cluster(), specs, options)

    def submit_script(
        self,
        path: str | os.PathLike[str],
        /,
        *args: str | os.PathLike[str] | float,
        indices: Iterable[int] | None = None,
        max_running: int | None = None,
        pack: int | None = None,
        workers: int | None = None,
        slots: int | None = None,
        worker_time: str | timedelta | None = None,
        worker_python: str | os.PathLike[str] | None = None,
        **fields: Any,
    ) -> list[Job]:
        """Submit a script as its directives ask, and return its one job or those of its array.

        Args:
            path: A script with lines such as `#SBATCH`. It need not be executable.
            args: Its arguments.
            indices: Make this array, in place of any that the script asks for.
            max_running: Run at most this many of the array at once.
            pack: Run this many of the array in turn in each of the scheduler's jobs.
            workers: Run the array on this many workers. `submit_many` describes it, and the next three.
            fields: Those of `JobSpec`. They beat the directives.
        """
        if not any(os.path.isfile(os.path.join(folder, path)) for folder in (fields.get("cwd") or "", "")):
            raise SpecError(f"there is no script {os.fspath(path)}")
        words: list[Any] = [os.path.join("" if "/" in os.fspath(path) else ".", path), *args]
        planned = self.plan_script(JobSpec(words, **fields), indices, max_running)
        if planned.indices is None:
            return [self.submit(planned.spec)]
        return self.submit_many(
            planned.specs,
            indices=planned.indices,
            max_running=planned.throttle_beside(workers, slots),
            pack=pack,
            workers=workers,
            slots=slots,
            worker_time=worker_time,
            worker_python=worker_python,
        )

    def resolve(
        self,
        specs: Iterable[JobSpec],
        *,
        workers: int | None = None,
        worker_time: str | timedelta | None = None,
    ) -> Iterator[JobSpec | AnybatchError]:
        """For each spec, what `submit_many` would submit after defaults and policies, or why it would not."""
        wanted = plan_workers(workers, None, worker_time, None, None, None)
        resolver = Resolver(self._context.cluster(), workers=wanted)
        for spec in specs:
            try:
                yield restore(resolver.resolve(spec).fields)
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
        captions: Iterable[Caption] | None = None,
        workers: int | None = None,
        slots: int | None = None,
        worker_time: str | timedelta | None = None,
        worker_python: str | os.PathLike[str] | None = None,
    ) -> str:
        """What `submit_many` would send, as text for a person. Nothing is submitted."""
        specs = arguments.specs(specs)
        numbers = arguments.indices(indices, len(specs))
        cluster = self._context.cluster()
        wanted = plan_workers(workers, slots, worker_time, worker_python, pack, max_running)
        resolver = Resolver(cluster, workers=wanted, pack=min(arguments.pack(pack) or 1, len(specs)))
        group = draft.make(resolver, self._context.journal, specs, numbers)
        for position, caption in enumerate(arguments.captions(captions, specs) or ()):
            if caption.command is not None:
                group.specs[position] = fields.encode(
                    fields.decode(group.specs[position]) | {"command": caption.command}
                )
        if wanted:
            return "\n".join(preview.lines_for_workers(cluster, group, wanted))
        lines = preview.lines(
            cluster, group, arguments.pack(pack), arguments.count(max_running, "max_running")
        )
        return "\n".join(lines)

    def retry(self, jobs: Jobs, **changes: Any) -> list[Job]:
        """Make new jobs of those whose latest try ended and did not succeed, with these fields changed.

        They wait for the latest tries of their parents. They keep their indices, labels, keys, captions,
        `pack` and `max_running`, and from now on their names and groups stand for the new jobs.
        """
        self._context.step_if_due()
        return resubmit.resubmit(
            self._context, arguments.keys(self._context, jobs), fields.normalise(changes)
        )

    def unite(self, jobs: Jobs, *, drop_others: bool = False) -> str | None:
        """Make one piece of work of these jobs' groups, for a tool that adds to its work over time.

        Each group's id, and each name in them, then stands for the jobs of all. Returns the first's id.

        Args:
            jobs: The jobs.
            drop_others: Ids and names no longer stand for the other ended jobs of those groups.
        """
        return self.select(jobs).unite(drop_others=drop_others)

    # Finding jobs, and asking about them

    def get(self, id: str) -> Job:
        """The one job with this id, name or scheduler's id. `"last"` is the latest."""
        pks = lookup.find(self._context.journal, id, self._context.cluster)
        if len(pks) > 1:
            (first,) = self._context.journal.jobs.load(pks[:1])
            example = first.id if first.tag is None else first.title
            raise SpecError(f"{id} stands for {len(pks):,} jobs: name one, such as {example}")
        return jobs_for(self._context, pks)[0]

    def jobs(
        self,
        *ids: str,
        state: State | str | Iterable[State | str] | None = None,
        label: str | None = None,
        since: datetime | None = None,
    ) -> list[Job]:
        """The journal's jobs in the order of submission: all, or those that match every argument.

        Args:
            ids: Ids of jobs or groups, the scheduler's ids, names, patterns, or `"last"`. All but a job's
                id and the scheduler's mean latest tries.
            state: One state or several.
            label: The label that they were submitted with.
            since: They were submitted at this time or later.
        """
        pks = arguments.keys(self._context, ids) if ids else None
        states = None if state is None else arguments.states(state)
        if not isinstance(since, datetime | None):
            raise SpecError(f"since takes a datetime, not {since!r:.60}")
        if states is not None:
            self._context.step_if_due()
        matching = self._context.journal.jobs.matching(
            pks, states, label, since.timestamp() if since else None
        )
        return jobs_for(self._context, matching)

    def earlier_tries(self, jobs: Jobs) -> list[Job]:
        """The jobs whose latest tries these are, in the order of submission."""
        return jobs_for(
            self._context, self._context.journal.tries.earlier(arguments.keys(self._context, jobs))
        )

    def worker_attempts(self, jobs: Jobs) -> list[Attempt]:
        """Each of the scheduler's jobs that has been a worker for the groups of these jobs."""
        return worker_attempts(self._context.journal, arguments.keys(self._context, jobs))

    def snapshots(self, jobs: Jobs, *, usage: bool = False) -> Iterator[Snapshot]:
        """All that is known of these jobs, in the order of submission. `usage` also asks accounting."""
        selection = self.select(jobs)
        self._context.step_if_due()
        if usage:
            selection.fetch_usage()
        return selection.told_snapshots()

    def receipts(self, jobs: Jobs = (), *, label: str | None = None) -> Iterator[Receipt]:
        """What became of these jobs, or of the latest try of each job with this label. It takes no step.

        Jobs that were submitted with `receipts` are found by their label after `clean` too.
        """
        if label is None:
            return receipts_of_jobs(self._context, arguments.keys(self._context, jobs))
        return receipts_with_label(self._context, fields.text(label, "label"))

    def counts(self, jobs: Jobs) -> Counter[State]:
        """How many of these jobs are in each state."""
        self._context.step_if_due()
        return self.select(jobs).counts()

    def problems(self, jobs: Jobs) -> list[Problem]:
        """What is wrong with the schedulers of those of these jobs that are open. It asks none about them."""
        found: list[Problem] = []
        for group in self._context.journal.groups.of_open_jobs(arguments.keys(self._context, jobs)):
            found += problems.of_group(self._context.clusters, group)
        return list(dict.fromkeys(found))

    # Waiting

    def poll(self, *, refresh: bool = False) -> None:
        """Take one step of the loop: read records, ask the scheduler if due, and send what is ready.

        Args:
            refresh: Ask the scheduler now, as `anybatch status` does, if the budget for queries allows it.
        """
        self._context.loop.step(refresh=refresh, wait=True)

    def as_completed(self, jobs: Jobs, timeout: float | None = None) -> Iterator[Job]:
        """Yield each job as it ends. Raises `TimeoutError` once `timeout` seconds have passed.

        An outage is waited out. Answers that keep being unreadable give a warning. If a person has to
        mend something, such as an expired login, it raises `ConfigError` and leaves the jobs as they are.
        """
        by_key = arguments.by_key(self._context, jobs)
        return (by_key[pk] for pk in waiting.each_end(self._context, by_key, waiting.deadline_after(timeout)))

    def wait(self, jobs: Jobs, timeout: float | None = None) -> list[ExitInfo]:
        """Wait for all of these jobs, and return how each ended. It raises as `as_completed` does."""
        return waiting.wait_for(self._context, arguments.keys(self._context, jobs), timeout)

    def watch(self, jobs: Jobs = ()) -> Watch:
        """A lasting wait for these jobs, to which more can be added."""
        watch = Watch(self._context)
        watch.add(jobs)
        return watch

    def detach(self) -> bool:
        """Start the keeper if jobs need a client, such as for retries or dependencies.

        Returns False if they do and the site forbids a keeper. Then keep a client waiting, or run
        `anybatch wait --all` from cron.
        """
        context, covered = self._context, True
        for route in context.journal.groups.routes_needing_client():
            if keeper.is_at_work(context.config.state_dir, route.site):
                continue
            cluster = context.clusters.serving(route)
            if cluster and cluster.config.scheduler.keeper and context.clusters.allows_keeper(route):
                keeper.start(context.config.state_dir, cluster.site.key, cluster.name, context.overrides)
            elif cluster:
                covered = False
        return covered

    # Changing open jobs

    def cancel(self, jobs: Jobs) -> None:
        """Cancel these jobs. One that has ended is no error, and one that runs takes a moment to end.

        It raises `UnavailableError` if the scheduler cannot be told now, and `ConfigError` if it will not
        listen to this user. The wish is in the journal by then: jobs that had not started never will, and
        the next step of any client delivers the rest.
        """
        cancels.cancel(self._context.journal, self._context.clusters, arguments.keys(self._context, jobs))

    def cancel_unstarted(self, jobs: Jobs) -> list[Job]:
        """Cancel those of these jobs that have not started, and return them. They never will.

        The others are left alone, and so is a job that a scheduler has where no file system is shared.
        The scheduler is told at the next step of any client, such as `poll`.
        """
        by_key = arguments.by_key(self._context, jobs)
        return [by_key[pk] for pk in cancels.cancel_unstarted(self._context.journal, list(by_key))]

    def hold(self, jobs: Jobs) -> None:
        """Keep these jobs from starting. Those that have started are left alone."""
        control.hold(self._context.loop, arguments.keys(self._context, self.select(jobs)))

    def release(self, jobs: Jobs) -> None:
        """Undo a hold of these jobs, also one that was set with the scheduler's own commands."""
        control.release(self._context.loop, arguments.keys(self._context, self.select(jobs)))

    def update(self, jobs: Jobs, **changes: Any) -> list[Job]:
        """Change the resources, or add to `native`, of those that have not started, and return them.

        They keep their ids, holds and dependants, and join the scheduler's queue anew. Policies and limits
        apply. If they or the scheduler refuse, it raises `RejectedError`, and the jobs stay as they were.
        """
        pks = arguments.keys(self._context, jobs)
        return jobs_for(self._context, update.change(self._context, pks, fields.normalise(changes)))

    # Files

    def folder(self, label: str, *, lasting: bool = False) -> Path:
        """A private folder in the spool for the jobs with this label. `clean` removes it with them.

        A `lasting` one lies beside the journal, where nodes may not reach, and stays as long as receipts do.
        """
        config = self._context.config
        if lasting:
            return files.make_lasting_folder(config.state_dir, fields.text(label, "label"))
        return files.make_label_folder(config.spool_dir, fields.text(label, "label"))

    def clean(
        self,
        older_than: str | timedelta | None = None,
        *,
        jobs: Jobs | None = None,
        backend: str | None = None,
        dry_run: bool = False,
        receipts: bool = False,
    ) -> int:
        """Forget ended groups and delete their files in the spool. Returns the number of jobs.

        It never touches an open job, a job that an open one waits for, or a file that a job named. It
        also spares what a live client needs: the jobs that one waits for or watches, and those that another
        has submitted and whose ends it has yet to report. The tries of a job go together.

        Args:
            older_than: Only groups that ended at least this long ago.
            jobs: Only these, with their other tries. A part of a group is refused.
            backend: Only the groups of this backend.
            dry_run: Count them, and remove nothing.
            receipts: Also forget the receipts of the labels that have no jobs left.
        """
        if backend is not None and backend not in self._context.journal.groups.backends():
            self._context.clusters.get(backend, None)  # refuses a misspelt name
        age = parse_duration(older_than, "older_than").total_seconds() if older_than else 0
        named = None
        if jobs is not None:
            named = clean.series_of(self._context.journal, arguments.keys(self._context, jobs))
        with contextlib.suppress(ConfigError):  # a full disk is a reason to clean
            self.poll()
        removable = self._context.journal.groups.removable(ended_before=time.time() - age)
        groups = [group for group in removable if backend in (None, group.backend)]
        if named is not None:
            series = {group.series for group in named}
            groups = [group for group in groups if group.series in series]
        self._context.in_use.let_go_of_submitted()
        count = clean.clean(self._context.journal, groups, dry_run=dry_run)
        if receipts and not dry_run:
            clean.forget_receipts(self._context.journal, submitted_before=time.time() - age, only=named)
        return count

    # For the commands. These are not in the manual, so they may change.

    def select(self, jobs: Jobs) -> Selection:
        """These jobs as one value, which can be narrowed and summed up without loading them."""
        return arguments.selection(self._context, jobs)

    def plan_script(
        self, spec: JobSpec, indices: Iterable[int] | None = None, max_running: int | None = None
    ) -> Submission:
        """What to submit for a command whose program may be a script with directives."""
        return submission.plan(self._context.cluster(), spec, indices, max_running)

    def words_to_wait_for(self, id: str, option: str) -> list[str]:
        """Native words for this dependency, if `id` is the scheduler's for a job that is none of ours."""
        return parents.words_for_stranger(self._context.cluster(), id, option)

    def overview(self, backend: str | None = None) -> Overview:
        """The journal as a whole, or the part of it that is one backend's."""
        return Overview(self._context, backend)

    def keep(self, jobs: Jobs) -> None:
        """Have `clean` spare these jobs until `let_go`."""
        self._context.in_use.for_command.add(
            self._context.journal.jobs.group_keys(arguments.keys(self._context, jobs))
        )

    def let_go(self) -> None:
        """This client needs no job any more."""
        self._context.in_use.let_go()

    def read_records(self) -> None:
        """Learn what the spool says of starts and ends. It neither asks a scheduler nor sends a job."""
        self._context.loop.records.read(journal_changed=True)

    @property
    def found_no_scheduler(self) -> bool:
        """Whether jobs run on this machine without anybody having chosen that."""
        return self._context.config.backend is None and self.backend == discovery.FALLBACK
