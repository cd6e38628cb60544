"""Sends the files of some specs, and gives the specs as the cluster has to get them."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from anybatch import JobSpec, SpecError
from anybatch_remote._files import upload
from anybatch_remote._files.defaults import with_defaults
from anybatch_remote._files.plan import Plan
from anybatch_remote._files.sides import Cluster, Sides
from anybatch_remote._ssh.link import Link


class Staged(NamedTuple):
    """`cwd` is the cluster's folder that stands for the current one."""

    specs: list[JobSpec]
    cwd: str


@contextlib.contextmanager
def staged(
    link: Link, specs: Iterable[JobSpec], defaults: Mapping[str, Any], *, is_dry_run: bool = False
) -> Iterator[Staged]:
    if isinstance(specs, JobSpec):
        raise SpecError("expected a list of specs: for one, use submit")
    given, sides, plan, name = list(specs), Sides(), Plan(), upload.new_name()
    distinct = {id(spec): spec for spec in given}
    plan.folders.add(sides.here)
    complete: dict[int, JobSpec] = {}
    for key, spec in distinct.items():
        if not isinstance(spec, JobSpec):
            raise SpecError(f"expected a JobSpec, not {spec!r:.60}: write JobSpec(command)")
        complete[key] = with_defaults(spec, defaults, sides)
        plan.add(complete[key], sides)
    cluster = upload.stage(link, name, plan, is_dry_run=is_dry_run)
    far: dict[int, JobSpec] = {}
    for key, spec in complete.items():
        far[key] = _for_cluster(spec, sides, cluster, far)
    try:
        yield Staged([far[id(spec)] for spec in given], cluster.mirror + sides.here)
    finally:
        upload.release(link, name, is_spent=is_dry_run)


def _for_cluster(spec: JobSpec, sides: Sides, cluster: Cluster, earlier: Mapping[int, JobSpec]) -> JobSpec:
    changes = sides.rewritten(spec, cluster)
    for kind in vars(spec).keys() & {"after", "after_any"}:
        changes[kind] = [earlier.get(id(parent), parent) for parent in vars(spec)[kind]]
    is_same = all(vars(spec)[name] == value for name, value in changes.items())
    return spec if is_same else spec.replace(**changes)
