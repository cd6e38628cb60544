"""Listing the queue with condor_q, and mapping what it says to anybatch's states."""

import re
from collections.abc import Iterable, Sequence

from anybatch import Handle, Reply, Shell, State, Status, unknown_state
from anybatch_htcondor import _ads, _ends, _errors, _factories, _ids
from anybatch_htcondor._ads import HELD, IDLE, REMOVED, Ad

# The values of JobStatus whose meaning depends on no other attribute.
_STATES = {
    _ads.RUNNING: State.RUNNING,
    _ads.TRANSFERRING_OUTPUT: State.RUNNING,
    _ads.SUSPENDED: State.SUSPENDED,
    _ads.BLOCKED: State.PENDING,
    _ads.PREPARING: State.PENDING,
}


def statuses(shell: Shell, handles: Sequence[Handle]) -> dict[Handle, Status]:
    """Return the status of each job that is in the queue, or that a factory has yet to make."""
    # Factories first: a job that is made between the two queries is then in both answers, not in neither.
    factories = factory_ads(shell, handles)
    found = {handle: job_status(ad) for handle, ad in job_ads(shell, handles).items()}
    for handle, factory in factories.items():
        proc = _ids.proc(handle.id)
        if handle not in found and proc >= _factories.next_proc(factory):
            found[handle] = _factories.unmade_status(factory, proc)
        elif found.get(handle) == Status(State.PENDING):
            found[handle] = _factories.marked_status(factory, proc) or found[handle]
    return found


def job_status(ad: Ad) -> Status:
    """Return the status of a job that is in the queue."""
    code = _ads.integer(ad, "JobStatus")
    if code in _STATES:
        return Status(_STATES[code])
    # A removed job leaves the queue once its processes are dead, unless leave_in_queue keeps it there.
    if code == REMOVED and _ads.has_started(ad) and "JobFinishedHookDone" not in ad:
        return Status(State.RUNNING, "being removed")
    if end := _ends.end_of(ad):
        return Status(end.state, end.reason, parked=code in (IDLE, HELD))
    if code == HELD:
        spooling = ad.get("HoldReasonCode") == _ads.SPOOLING_INPUT
        return Status(State.PENDING if spooling else State.HELD, _ads.text(ad, "HoldReason"))
    if code == IDLE:
        return Status(State.PENDING)
    return unknown_state(f"JobStatus {ad.get('JobStatus', 'undefined')!r}")


def job_ads(shell: Shell, handles: Sequence[Handle]) -> dict[Handle, Ad]:
    """Return the ad of each job that is in the queue."""
    ads = list_jobs(shell, {handle.token for handle in handles}, _ads.JOB_ATTRIBUTES)
    return _ids.match_jobs(handles, ads)


def factory_ads(shell: Shell, handles: Sequence[Handle]) -> dict[Handle, Ad]:
    """Return the ad of each job's cluster, where that is a factory."""
    folders = {handle.token: handle.folder for handle in handles}
    tokens = {token for token, folder in folders.items() if _factories.may_be_factory(folder)}
    candidates = [handle for handle in handles if handle.token in tokens]
    return _ids.match_clusters(candidates, list_factories(shell, tokens))


def unmade_jobs(shell: Shell, handles: Sequence[Handle]) -> dict[Handle, Ad]:
    """Return the jobs that their factories have yet to make, each with its factory's ad."""
    return {
        handle: factory
        for handle, factory in factory_ads(shell, handles).items()
        if _ids.proc(handle.id) >= _factories.next_proc(factory)
    }


def list_jobs(shell: Shell, tokens: Iterable[str], attributes: str) -> list[Ad]:
    """Return the ads of all queued jobs of these batches."""
    return _list_batches(shell, tokens, [], attributes)


def list_factories(shell: Shell, tokens: Iterable[str]) -> list[Ad]:
    """Return the cluster ads of those of these batches that are factories."""
    return _list_batches(shell, tokens, ["-factory"], _ads.FACTORY_ATTRIBUTES)


def _list_batches(shell: Shell, tokens: Iterable[str], flags: list[str], attributes: str) -> list[Ad]:
    quoted_tokens = [f'"{token}"' for token in sorted(set(tokens))]
    ads = []
    for chunk in Shell.chunks(quoted_tokens, _ids.MAX_PER_COMMAND):
        constraint = f"member({_ads.TOKEN}, {{{','.join(chunk)}}})"
        ads += _query(shell, ["condor_q", "-allusers", *flags, "-constraint", constraint], attributes)
    return ads


def _query(shell: Shell, argv: list[str], attributes: str) -> list[Ad]:
    """Run a condor_q, and return no ads only if the schedd says that there are none.

    With `-json`, no match and a broken link both print nothing. `-xml` prints an empty list for no match.
    """
    json_argv = [*argv, "-json", "-attributes", attributes]
    if ads := _ads.parse(shell.run(json_argv, check=False)):
        return ads
    xml_reply = shell.run([*argv, "-xml", "-attributes", "ClusterId"], check=False)
    if _is_empty_xml_list(xml_reply):
        return []
    json_reply = shell.run(json_argv, check=False)  # a factory may have made a job in between
    if ads := _ads.parse(json_reply):
        return ads
    raise _errors.command_error(json_reply if json_reply.message else xml_reply)


def _is_empty_xml_list(reply: Reply) -> bool:
    return not reply.returncode and bool(re.search(r"<classads>\s*</classads>", reply.stdout))
