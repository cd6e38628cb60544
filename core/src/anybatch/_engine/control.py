"""What a person can do to open jobs: cancel, hold, release, signal and reorder them."""

from collections.abc import Iterator, Sequence

from anybatch._engine import entries, troubles
from anybatch._engine import forced_ends as stopping
from anybatch._engine import rate_limit as pace
from anybatch._engine import submit_batch as submission
from anybatch._engine.cluster import Site
from anybatch._engine.ledger import changing
from anybatch._engine.loop import Loop
from anybatch._engine.troubles import Kind, Trouble
from anybatch._journal.database import ENDED, IN, OUT, JournalError, Row, many
from anybatch._model import fields
from anybatch._model.values import Action, State
from anybatch._spool import layout as spool
from anybatch.errors import AnybatchError, ConfigError, RejectedError, UnavailableError, UnreadableError

_ROUTES = f"""SELECT DISTINCT backend, profile, site FROM groups
    WHERE pk IN (SELECT grp FROM jobs WHERE pk {IN} AND phase < 2)"""


def _elsewhere(key: str) -> UnavailableError:
    return UnavailableError(f"these jobs belong to {key}, and only a client there can reach their scheduler")


def cancel(loop: Loop, pks: Sequence[int]) -> None:
    """Note the wish first, so that any client can finish what an outage cuts short."""
    journal, wanted = loop.journal, many(pks)
    routes = journal.rows(_ROUTES, wanted)
    if journal.rows(
        f"""SELECT 1 FROM jobs j JOIN batches b ON b.pk = j.batch WHERE j.pk {IN} AND j.phase = 1
        AND b.bell IS NULL AND b.pack > 1 AND EXISTS (SELECT 1 FROM jobs o WHERE o.phase = 1
        AND o.batch = b.pk AND o.slot / b.pack = j.slot / b.pack AND o.pk NOT {IN}) LIMIT 1""",
        *(wanted, wanted),
    ):
        raise RejectedError("with no shared file system a pack can only be cancelled whole: cancel its group")
    journal.rows(f"UPDATE jobs SET fate = 'cancelled', acted = 0 WHERE pk {IN} AND phase < 2", wanted)
    stopping.meet_fates(journal)
    failure: AnybatchError | None = None
    for backend, profile, key in routes:
        if journal.rows(f"SELECT 1 {stopping.OWED} WHERE g.site = ? LIMIT 1", key):
            try:
                _deliver(_reach(loop, backend, profile, key), pks)
            except JournalError:
                raise
            except (UnavailableError, ConfigError) as error:
                words = str(error).removesuffix(".")
                failure = type(error)(
                    f"{words}. The cancel is noted, and the next client that can will deliver it"
                )
    if failure:
        raise failure


def _deliver(site: Site, pks: Sequence[int]) -> None:
    """Tell the scheduler of the cancels that it is owed, and raise if those of these jobs are left."""
    journal = site.journal
    groups = [pk for (pk,) in journal.rows(f"SELECT DISTINCT grp FROM jobs WHERE pk {IN}", many(pks))]
    owed = f"SELECT b.unanswered {stopping.OWED} WHERE g.site = ? AND g.pk {IN} ORDER BY b.unanswered LIMIT 1"
    with site.sending(wait=True):
        stopping.deliver(site)
        if journal.value(owed, site.key, many(groups)):  # only `find` can name what is left
            submission.recover_all(site)
            stopping.deliver(site)
    if left := journal.rows(owed, site.key, many(groups)):
        hook = "find" if left[0]["unanswered"] else "cancel"
        if trouble := troubles.of_hook(journal, site.key, hook):
            kind = ConfigError if trouble.kind is Kind.DENIED else UnreadableError
            raise kind(site.describe(trouble))


def _reach(loop: Loop, backend: str, profile: str | None, key: str) -> Site:
    site = loop.site(backend, profile)
    if error := site.connect():
        raise error
    if key not in (site.key, site.provisional_key):
        raise _elsewhere(key)
    return site


def _out(loop: Loop, pks: Sequence[int]) -> Iterator[tuple[Site, list[Row]]]:
    """The jobs that are out, by site, while that site's lock is held."""
    query = _ROUTES.replace("phase < 2", "phase = 1")
    for backend, profile, key in loop.journal.rows(query, many(pks)):
        site = _reach(loop, backend, profile, key)
        with site.sending(wait=True):
            submission.recover_all(site)
            rows = entries.load(loop.journal, pks)
            yield site, [r for r in rows if r["phase"] == OUT and (r["site"], r["profile"]) == (key, profile)]


def _control(site: Site, rows: Sequence[Row], action: Action, value: str | int | None = None) -> None:
    if rows and action not in site.capabilities.controls:
        raise RejectedError(f"the {site.name} backend has no {action} for a job that it has been given")
    if handles := list(dict.fromkeys(entries.handle(row) for row in rows if row["native_id"])):
        try:
            site.backend.call("control", handles=handles, action=action, value=value)
        except UnreadableError as error:
            raise UnreadableError(site.describe(Trouble.of(error))) from error


def _set_state(loop: Loop, pks: Sequence[int], phase: int, old: State, new: State) -> None:
    query = f"""UPDATE jobs SET state = ?, reason = NULL
        WHERE pk {IN} AND phase = ? AND state = ? AND request IS NOT NULL"""
    loop.journal.rows(query, new, many(pks), phase, old)


def hold(loop: Loop, pks: Sequence[int]) -> None:
    """Keep pending jobs from starting. Where the scheduler cannot, take them back from it."""
    loop.step(wait=True)
    _set_state(loop, pks, 0, State.PENDING, State.HELD)
    for site, rows in _out(loop, pks):
        waiting = [row for row in rows if row["state"] == State.PENDING]
        able = "hold" in site.capabilities.controls
        ours = {row["pk"]: row for row in waiting if row["bell"] and (row["pack"] or not able)}
        _control(site, [row for row in waiting if row["pk"] not in ours], "hold")
        _set_state(loop, [row["pk"] for row in waiting], OUT, State.PENDING, State.HELD)
        void = [pk for pk, row in ours.items() if spool.take_back(entries.claim(row))]
        with changing(loop.journal) as ledger:
            for row in entries.load(loop.journal, void):
                if row["phase"] == OUT:
                    ledger.drop_element(row)
                    ledger.bring_back(row, State.HELD)
        _set_state(loop, pks, 0, State.PENDING, State.HELD)
        stopping.deliver(site)
    loop.reader.forget()


def release(loop: Loop, pks: Sequence[int]) -> None:
    """Undo a hold, also one that was set outside anybatch."""
    _set_state(loop, pks, 0, State.HELD, State.PENDING)
    for site, rows in _out(loop, pks):
        # The journal may not know of a hold yet, and on some schedulers one suspends a job that runs.
        maybe = (State.PENDING, State.SUSPENDED) if "release" in site.capabilities.controls else ()
        _control(site, [row for row in rows if row["state"] in (State.HELD, *maybe)], "release")
        _set_state(loop, [row["pk"] for row in rows], OUT, State.HELD, State.PENDING)
    loop.step(wait=True)


def signal(loop: Loop, pk: int, name: str) -> None:
    """Send a signal to a running job."""
    loop.step(wait=True)
    for site, rows in _out(loop, [pk]):
        if rows and rows[0]["state"] in (State.RUNNING, State.SUSPENDED):
            _control(site, rows, "signal", name)
            if name in ("KILL", "STOP", "CONT"):  # these leave no record
                site.repace(pace.urged)
            return
    row = next(entries.load(loop.journal, [pk]))
    if row["phase"] != ENDED:
        raise RejectedError(f"{entries.job_id(row)} is {row['state']}: only a running job can get a signal")


def prioritise(loop: Loop, pk: int, priority: int) -> None:
    """Change a job's priority, for this attempt and later ones."""
    row = next(entries.load(loop.journal, [pk]))
    if row["phase"] == ENDED or row["request"] is None:
        return
    if priority > (limit := loop.limits(row).get("priority", priority)):
        raise RejectedError(f"priority {priority} is above the limit of {limit}")
    asked = {**entries.request(row["request"]), "priority": priority}
    request = fields.encode({name: asked[name] for name in entries.REQUEST if name in asked})
    site = _reach(loop, row["backend"], row["profile"], row["site"])
    expressible = "priority" in site.capabilities.resources
    if row["phase"] != OUT:
        site.check(request)
    for site, rows in _out(loop, [pk]):
        _control(site, rows, "priority", priority)
    if expressible:
        loop.journal.rows(
            "UPDATE jobs SET request = ? WHERE pk = ? AND request = ?", request, pk, row["request"]
        )
