"""What a submit would send, as text for `--dry-run`."""

import shlex
from collections.abc import Iterator

from anybatch._client.submit import Draft
from anybatch._engine import batches
from anybatch._engine import batching as plan
from anybatch._engine.cluster import Site
from anybatch._engine.dispatch import pack_size
from anybatch._model import fields
from anybatch._spool import layout as spool

_BATCHES, _JOBS = 5, 3  # shown in full


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _command(stored: str) -> str:
    job = fields.decode(stored)
    command = job["command"] if isinstance(job["command"], str) else shlex.join(job["command"])
    return " ".join([*map(shlex.quote, job.get("prefix", ())), command])


def _site_rules(site: Site) -> Iterator[str]:
    """What the shell does to a command after the backend has built it."""
    for name, rules in sorted(site.config.scheduler.commands.items()):
        if rules.path or rules.extra_flags:
            yield f"# This site runs {name} as: {shlex.join([rules.path or name, *rules.extra_flags])}"
        if rules.forbidden_flags:
            yield f"# This site refuses {name} with: {shlex.join(rules.forbidden_flags)}"


def lines(site: Site, group: Draft, pack: int | None, max_running: int | None) -> Iterator[str]:
    """The submissions that the group needs when nothing holds it back."""
    capabilities = site.capabilities
    depths: dict[int, int] = {}
    for position, parents in group.inner.items():
        depths[position] = 1 + max(depths.get(parent, 0) for parent in parents)
    kinds = (
        ((depths.get(n, 0), n in group.outer, request), n)
        for n, request in enumerate(group.requests)
        if request
    )
    pieces = []
    for kind in plan.arrays(kinds):
        request = group.requests[kind[0]] or ""
        each = pack_size(site, pack, request)
        pieces += [(piece, each, request) for piece in plan.batches(kind, capabilities.max_array_size, each)]
    count = sum(len(piece) for piece, _, _ in pieces)
    yield f"# {_some(count, 'job')} in {_some(len(pieces), 'submission')} to {site.name}"
    yield from _site_rules(site)
    sizes = [-(-len(piece) // (each or 1)) for piece, each, _ in pieces]
    cuts = plan.share(sizes, max_running, throttle=True) if max_running and capabilities.throttle else []
    for number, (piece, each, request) in enumerate(pieces[:_BATCHES]):
        token = batches.new_token()
        batch = batches.describe(
            site.name,
            capabilities,
            token=token,
            name=batches.scheduler_name(token, group.names[piece[0]].decode(errors="replace")),
            folder=spool.batch_folder(site.config.spool_dir, group.id, token),
            request=request,
            slots=len(piece),
            pack=each,
            throttle=cuts[number].throttle if number < len(cuts) else 1 if cuts else None,
        )
        waits = piece[0] in group.inner or piece[0] in group.outer
        yield f"\n# {_some(len(piece), 'job')}{', after other jobs' * waits}:"
        for position in piece[:_JOBS]:
            yield "#   " + _command(group.specs[position]).replace("\n", "\n#   ")
        if len(piece) > _JOBS:
            yield f"#   and {len(piece) - _JOBS:,} more"
        yield (site.backend.call("preview", batch=batch) or f"# {batch.size:,} × {request}").rstrip()
        if not number:
            yield f"# The script, which reads its commands from the spool:\n{batch.script.rstrip()}"
    if len(pieces) > _BATCHES:
        yield f"\n# and {len(pieces) - _BATCHES:,} more submissions"
