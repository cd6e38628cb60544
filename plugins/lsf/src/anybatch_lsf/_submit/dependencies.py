"""Build the dependency condition of `bsub -w`."""

from collections.abc import Sequence

from anybatch import UnknownParentError
from anybatch_lsf import _ids
from anybatch_lsf._site import Site

_MAX_CONDITION_LENGTH = 4000


def condition(parents: Sequence[str], site: Site, *, paired: bool) -> str:
    """Return a condition that is true once these jobs have ended, or `""` if there are none.

    Args:
        parents: Their ids.
        site: The cluster.
        paired: Element N of the child needs only the Nth parent.
    """
    indices = _ids.indices_by_number(parents)
    if paired and len(parents) > 1:
        number = _ids.number_of(parents[0])
        if list(parents) == _ids.elements(number, len(parents)):
            return _ended(f"{number}[*]", site, whole_array=False)

    arrays = {number for number in indices if indices[number] != [_ids.NO_INDEX]}
    # Name single elements if that fits, and otherwise wait for their whole arrays.
    for job_ids in (_ids.covering(parents), list(indices)):
        text = "&&".join(_ended(job_id, site, whole_array=job_id in arrays) for job_id in job_ids)
        if len(text) <= _MAX_CONDITION_LENGTH:
            return text
    raise UnknownParentError(f"a dependency on {len(indices)} jobs is too long for bsub -w")


def _ended(job_id: str, site: Site, *, whole_array: bool) -> str:
    if site.is_ibm:
        return f"ended({job_id})"
    # In Volclava and OpenLava, ended() is also true of a job that is still pending.
    if whole_array:
        return f"numended({job_id},*)"
    return f"started({job_id})&&ended({job_id})"
