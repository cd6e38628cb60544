"""Which jobs are still with the scheduler, and mapping DRMAA's states to anybatch's."""

from collections.abc import Sequence

from anybatch import Handle, State, Status, unknown_state
from anybatch_drmaa._session import Session
from anybatch_drmaa._site import Site

_STATUSES = {
    "queued_active": Status(State.PENDING),
    "system_on_hold": Status(State.PENDING, "held by the scheduler"),
    "user_on_hold": Status(State.HELD),
    "user_system_on_hold": Status(State.HELD),
    "running": Status(State.RUNNING),
    "system_suspended": Status(State.SUSPENDED),
    "user_suspended": Status(State.SUSPENDED),
    "user_system_suspended": Status(State.SUSPENDED),
}
_SLURM_STATUSES = _STATUSES | {"system_on_hold": Status(State.HELD, "held by an administrator")}


def open_jobs(session: Session, site: Site, handles: Sequence[Handle]) -> dict[Handle, str]:
    """Return DRMAA's state for each of these jobs that has not ended. The session must be held."""
    states = {}
    for handle in handles:
        if state := session.job_state(handle.id):
            states[handle] = state
    if not site.is_grid_engine:
        return states
    # All our clients share one named session, so a job outside it is a stranger's.
    if not all(session.contains(handle.id) for handle in states):
        session.reconnect()
    return {handle: state for handle, state in states.items() if session.contains(handle.id)}


def statuses(site: Site, states: dict[Handle, str]) -> dict[Handle, Status]:
    """Translate the states that `open_jobs` gives."""
    known = _SLURM_STATUSES if site.is_slurm else _STATUSES
    return {handle: known.get(state) or unknown_state(state) for handle, state in states.items()}
