"""Enters a new group in the spool and the journal, and sends what can go at once."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from anybatch._client import clean, draft, earlier_streams, housekeeping, in_use, scripts, workers
from anybatch._client.context import Context
from anybatch._client.draft import Draft
from anybatch._client.job import Job
from anybatch._client.resolve import Resolver
from anybatch._engine.cluster import Cluster
from anybatch._engine.forced_ends import apply_forced_ends
from anybatch._journal import Journal
from anybatch._journal.errors import JournalError
from anybatch._journal.groups import NewGroup, NewWorkers
from anybatch._journal.rows import GroupRow
from anybatch._journal.transitions import Dependant, Transitions, root_cause
from anybatch._model.caption import Caption
from anybatch._model.spec import JobSpec
from anybatch._model.values import State
from anybatch._model.workers import Workers
from anybatch._spool import group_folder, settings_files
from anybatch._spool.group_folder import IndexRange
from anybatch._spool.scripts import copies
from anybatch._spool.submitter import Submitter
from anybatch.errors import AnybatchError, RejectedError, SpecError, UnavailableError

_SETTINGS_PATIENCE = 2.0  # seconds, for a `clean` that is removing that very file
_MAX_DEPTH = 100  # of a chain that the scheduler is asked to order; the client holds the rest back


@dataclass(frozen=True, kw_only=True)
class Options:
    """What is said of a group as a whole. `Client.submit_many` describes each.

    Attributes:
        indices: `None` for a single job, whose id has no index.
        index_range: That of the array which these jobs are a retry of. The default is that of `indices`.
        submit_folder: That of the jobs which these are a retry of. The default is the submitter's.
        replaces: For each job, the key of the job or the receipt whose next try it is.
        retry_changes: For a retry, the fields that it and those before it have changed.
        use_defaults: False for jobs that have been given the configured defaults before.
    """

    indices: Sequence[int] | None = None
    index_range: IndexRange | None = None
    submitter: Submitter = field(default_factory=Submitter)
    submit_folder: str | None = None
    pack: int | None = None
    max_running: int | None = None
    workers: Workers | None = None
    label: str | None = None
    keys: Sequence[str | None] | None = None
    captions: Sequence[Caption] | None = None
    replaces: Sequence[int | None] | None = None
    receipts: bool = False
    retry_changes: Sequence[str] | None = None
    use_defaults: bool = True


def submit_group(context: Context, cluster: Cluster, specs: Sequence[JobSpec], options: Options) -> list[Job]:
    """It either raises and leaves nothing behind, or returns every job."""

    def check() -> Draft:
        return draft.make(
            Resolver(
                cluster,
                use_defaults=options.use_defaults,
                environment=options.submitter._variables,
                workers=options.workers,
                pack=min(options.pack or 1, len(specs)),
            ),
            context.journal,
            specs,
            options.indices,
        )

    checked = check()
    staff = workers.make(cluster, checked, options.workers) if options.workers else None
    if checked.parents_outside:  # the scheduler must not be told to wait for a parent that it has forgotten
        context.loop.update(context.journal.groups.of_open_jobs(_outside_parents(checked)))
    context.journal.open()  # makes the folder for the lock
    outage = _connect(cluster)
    with cluster.turn.for_submitter(), _settings_in_spool(context, cluster):
        try:
            while (group := _enter(context, cluster, checked, options, staff)) is None:
                checked = check()  # with another id, which is in the jobs' fields too
            jobs = [Job(context, pk, checked.job_id(position)) for position, pk in enumerate(group.job_pks)]
            moved = []
            if options.replaces:
                moved = earlier_streams.set_aside(context.journal, group, options.replaces)
            if refusal := _send(context, cluster, group, outage):
                earlier_streams.put_back(moved)
                with context.journal.changing() as change:
                    change.undo_replace(group)
                clean.remove_groups(context.journal, [group])
                context.in_use.told(group.job_pks)
                raise _with_lines(refusal, checked)
            housekeeping.do_some(context, cluster)
        except (KeyboardInterrupt, SystemExit):  # the caller will never have these jobs, so none may run
            _cancel_if_entered(context.journal, checked.id)
            raise
    if options.replaces:  # whoever tries a job again knows how it did
        context.told([pk for pk in options.replaces if pk is not None])
    return jobs


@contextlib.contextmanager
def _settings_in_spool(context: Context, cluster: Cluster) -> Iterator[None]:
    """The spool has the submitter's settings during the block, and after it if a group needs them."""
    route, keeping = cluster.route(), context.in_use.new_keeping()
    assert route.settings
    keeping.add([in_use.lock_of_settings(route.settings)], patience=_SETTINGS_PATIENCE)
    try:
        settings_files.save(route.spool, route.settings, cluster.submitted().text)
        yield
    except AnybatchError:
        keeping.let_go()
        with contextlib.suppress(JournalError):
            clean.remove_unused_settings(context.journal, [route])
        raise
    finally:
        keeping.let_go()


def _with_lines(refusal: AnybatchError, checked: Draft) -> AnybatchError:
    """The scheduler never saw the script, so it cannot say which line it refuses."""
    if isinstance(refusal, RejectedError | SpecError):
        for script in checked.job_scripts:
            if origins := script.origins_of_words(str(refusal)):
                return type(refusal)(f"{str(refusal).removesuffix('.')}{origins}")
    return refusal


def _outside_parents(checked: Draft) -> set[int]:
    return {pk for parents in checked.parents_outside.values() for pk in parents}


def _cancel_if_entered(journal: Journal, group_id: str) -> None:
    with journal.changing() as change:
        if group := journal.groups.with_id(group_id):
            change.request_cancel([*group.job_pks, *group.worker_pks])
    apply_forced_ends(journal)


def _connect(cluster: Cluster) -> UnavailableError | None:
    try:
        cluster.connect()
    except UnavailableError as outage:
        return outage
    return None


def _send(
    context: Context, cluster: Cluster, group: GroupRow, outage: UnavailableError | None
) -> AnybatchError | None:
    """Returns the refusal, if the group was refused before any of it went out."""
    journal = context.journal
    try:
        apply_forced_ends(journal)
        if outage:
            cluster.health.call_failed("submit", outage)
        elif not cluster.health.in_outage_pause(eager=True):
            return context.loop.send(cluster, group.route, group).refusal
    except JournalError:  # the jobs are safe in it, and the next step carries on
        pass
    return None


def _enter(
    context: Context, cluster: Cluster, checked: Draft, options: Options, staff: NewWorkers | None
) -> GroupRow | None:
    """Write the group to the spool and the journal. Returns `None` if its id is taken."""
    journal, root = cluster.journal, cluster.config.spool_dir
    own = [dict(env) for env in checked.distinct_envs]
    indices = (options.index_range or IndexRange.of(checked.indices)) if checked.numbered else None
    variables = group_folder.of_submitter(
        options.submitter,
        own,
        inherited=checked.inherits_env,
        indices=indices,
        submit_folder=options.submit_folder,
    )
    if journal.groups.with_id(checked.id) or not group_folder.create(root, checked.id, variables):
        return None
    group = None
    try:
        if found := checked.scripts.found:
            wanted = scripts.to_keep(found, journal, root, checked.specs, _outside_parents(checked))
            copies.keep(root, checked.id, wanted)
        with journal.changing() as change:
            journal.sites.register(cluster.site.key)
            earlier = _EarlierJobs(cluster, _outside_parents(checked))
            group = journal.groups.add(
                NewGroup(
                    id=checked.id,
                    route=cluster.route(),
                    label=options.label,
                    numbered=checked.numbered,
                    pack=options.pack,
                    max_running=options.max_running,
                    parent_groups=set(earlier.open.values()),
                    needs_client=checked.needs_client or bool(options.pack or staff),
                    workers=staff,
                    indices=checked.indices,
                    names=checked.names,
                    keys=options.keys,
                    captions=options.captions,
                    retry_changes=options.retry_changes,
                    receipts=options.receipts,
                    specs=checked.specs,
                    envs=checked.envs,
                    requests=checked.requests,
                )
            )
            change.wait_for_parents(_dependants(checked, group, earlier))
            if options.replaces:
                _replace(journal, change, group, options.replaces)
            context.in_use.submitted(group)
    except BaseException as error:
        # An interruption may come just after the commit.
        if isinstance(error, Exception) or not journal.groups.with_id(checked.id):
            group_folder.remove(root, checked.id)
            if group:
                context.in_use.told(group.job_pks)  # the next group gets its keys
        raise
    return group


def _replace(journal: Journal, change: Transitions, group: GroupRow, earlier: Sequence[int | None]) -> None:
    """Make the group's jobs the next tries of these, in one series with them."""
    successors = {old: new for old, new in zip(earlier, group.job_pks, strict=True) if old is not None}
    overtaken = [latest for pk, latest in journal.tries.latest(successors).items() if latest != pk]
    if overtaken:
        _, id = journal.jobs.ids(overtaken[:1])[0]
        raise SpecError(
            f"another command has just tried one of these jobs again, as {id}: look at that first"
        )
    change.replace(successors)
    journal.tries.join_series([group.pk, *journal.jobs.group_keys(successors)])


class _EarlierJobs:
    """The parents from earlier calls, as they stand now.

    Attributes:
        open: The key of each open one's group, by its own key.
        failed: For each that ended and did not succeed, why a child that needed it is skipped.
    """

    def __init__(self, cluster: Cluster, pks: set[int]) -> None:
        jobs = cluster.journal.jobs
        parents = jobs.standings(pks)
        if len(parents) < len(pks):
            raise SpecError("a parent was removed by `anybatch clean` just now")
        self.open = {pk: group for pk, group, state in parents if not state.ended}
        unsuccessful = (pk for pk, _, state in parents if state.ended and state is not State.SUCCEEDED)
        self.failed = {parent.pk: root_cause(parent, parent.state) for parent in jobs.load(unsuccessful)}

    def first_failure(self, parents: Mapping[int, bool]) -> str | None:
        """Why a job with these parents is skipped, if it is."""
        for parent, must_succeed in parents.items():
            if must_succeed and parent in self.failed:
                return self.failed[parent]
        return None


def _dependants(checked: Draft, group: GroupRow, earlier: _EarlierJobs) -> list[Dependant]:
    """The barriers and the jobs with parents: which parents are open, and what the ended ones decide."""
    barriers = {position for position, request in enumerate(checked.requests) if request is None}
    depths = checked.depths()
    found = []
    for position in sorted({*checked.parents_within, *checked.parents_outside, *barriers}):
        within = checked.parents_within.get(position, {})
        outside = checked.parents_outside.get(position, {})
        open_parents = {group.first_job + parent: must_succeed for parent, must_succeed in within.items()}
        open_parents |= {
            parent: must_succeed for parent, must_succeed in outside.items() if parent in earlier.open
        }
        forced_state = None
        if failure := earlier.first_failure(outside):
            forced_state = State.SKIPPED
        elif position in barriers and not open_parents:
            forced_state = State.SUCCEEDED
        # A child that waited in the scheduler would use one of the places of max_running.
        is_too_deep = depths.get(position, 0) > _MAX_DEPTH and not group.workers
        held = is_too_deep or bool(group.max_running and within)
        found.append(Dependant(group.first_job + position, open_parents, held, forced_state, failure))
    return found
