"""The variables of the option `sbatch_variables`, which shape a job through the site's wrapper.

So the submitter's values are stored with the job, as words of `native`: `env:NAME=value`, or `env:NAME` if
it was not set. A secret is not stored. It is a login, and so the sender's own.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from anybatch import Batch, Defaults, Request
from anybatch_slurm import _defaults

_MARK = "env:"
_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH|COOKIE|JWT", re.IGNORECASE)


def record(
    names: Sequence[str],
    environment: Mapping[str, str],
    own: Request,
    configured: Request,
) -> Defaults:
    """Return the defaults of sbatch's own variables, and with them the values of these."""
    native, stored = _split(own.native)  # a resolved job may be submitted again
    own = replace(own, native=native)
    defaults = _defaults.read(environment, own, configured)
    for name in names:
        if not (_SECRET_NAME.search(name) or _defaults.is_read(name)):
            stored.setdefault(name, environment.get(name))
    if not stored:
        return defaults
    flags = defaults.native
    if flags is None:
        flags = [*configured.native_words(), *own.native_words()]
    words = [_MARK + (name if value is None else f"{name}={value}") for name, value in stored.items()]
    variables: dict[str, Mapping[str, Any]] = {name: {} for name in stored if name in environment}
    return Defaults({**variables, **defaults.variables}, [*words, *flags])


def recorded(names: Sequence[str], batch: Batch) -> tuple[Batch, list[str]]:
    """Return the batch without those words, and the variables for sbatch, as `_environment` takes them."""
    native, stored = _split(batch.native)
    variables = []
    for name in names:
        if name not in stored:
            if not _defaults.is_read(name):  # if the submitter had it, it is a flag by now
                variables.append(name)
        elif stored[name] is not None:
            variables.append(f"{name}={stored[name]}")
    return replace(batch, native=native), variables


def without_recorded(request: Request) -> Request:
    """Return the request without those words."""
    return replace(request, native=_split(request.native)[0])


def _split(native: Any) -> tuple[Any, dict[str, str | None]]:
    if not isinstance(native, list | tuple):
        return native, {}
    rest = []
    stored: dict[str, str | None] = {}
    for word in native:
        if isinstance(word, str) and word.startswith(_MARK):
            name, is_set, value = word.removeprefix(_MARK).partition("=")
            stored[name] = value if is_set else None
        else:
            rest.append(word)
    return rest, stored
