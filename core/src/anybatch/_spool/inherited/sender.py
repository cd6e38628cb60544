"""What the script must know of the client that sends a batch, to tell its variables from the node's."""

import os
from collections.abc import Iterable, Mapping

from anybatch._model.values import Capabilities
from anybatch._spool.inherited import variables
from anybatch._spool.inherited.steps import NodeVariables
from anybatch._spool.inherited.variables import Inherited

# Every scheduler, or the script's own bash, sets some of these for want of better. The submitter's win.
_IDENTITY = ("HOME", "USER", "LOGNAME", "SHELL")
_DEFAULTS = (
    *("PATH", "LD_LIBRARY_PATH", "MAIL", "TERM", "TZ", "LANG", "LC_*", "ENVIRONMENT"),
    *("OLDPWD", "COLUMNS", "LINES"),
    *("IFS", "PS[0-4]", "OPTERR", "COMP_WORDBREAKS", "HOSTTYPE", "MACHTYPE", "OSTYPE"),
    *variables.HOST_NAMES,
)
# A node may well give these the value that the sender has, and the job needs them.
_NEVER_DROPPED = (*_IDENTITY, *variables.GPUS, "KRB5CCNAME", *variables.SHELL, *variables.OURS)

# These must agree with _ab_has_fingerprint in node_variables.sh.
_FINGERPRINT_BYTES = 64
_FINGERPRINT_FACTOR = 263
_FINGERPRINT_MODULUS = 65521


def environment() -> dict[str, str]:
    """What a scheduler could copy from this process. `Shell` runs its commands in the C locale."""
    return {**os.environ, "LC_ALL": "C"}


def fingerprint(value: str) -> str:
    """Enough to know a value again, and too little to reveal it. Bash works it out with no process."""
    data = os.fsencode(value)
    digest = 0
    for byte in data[-_FINGERPRINT_BYTES:]:
        digest = (digest * _FINGERPRINT_FACTOR + byte) % _FINGERPRINT_MODULUS
    return f"{len(data)}.{digest}"


def node_step(inherited: Inherited, capabilities: Capabilities, sent: Mapping[str, str]) -> NodeVariables:
    """The step that settles each variable between the node and the submitter."""
    inheritance = capabilities.inheritance
    is_kept = variables.matcher((*_NEVER_DROPPED, *capabilities.job_variables)).match
    suspects = {name: value for name, value in sent.items() if variables.is_plain(name) and not is_kept(name)}
    return NodeVariables(
        may_copy=inheritance.copies_variables,
        sender_names=list(suspects),
        sender_fingerprints=[
            "" if inherited.plain.get(name) == value else fingerprint(value)
            for name, value in suspects.items()
        ],
        sender_search_paths=[f"{name}={value}" for name, value in suspects.items() if name.endswith("PATH")],
        inherited_search_paths=[name for name in inherited.plain if name.endswith("PATH")],
        default_names=_default_names(inherited.plain | suspects, capabilities),
        path_variables=[f"{name}={value}" for name, value in inherited.paths.items()],
        host_names=inherited.host_names,
    )


def _default_names(names: Iterable[str], capabilities: Capabilities) -> list[str]:
    """Those of these variables of which the submitter's value beats the node's."""
    inheritance = capabilities.inheritance
    is_default = variables.matcher((*_IDENTITY, *_DEFAULTS, *inheritance.default_variables)).match
    is_the_jobs = variables.matcher(capabilities.job_variables).match
    # Any of these that are left are the user's own, as in TEMP=300, or an index to try a script with.
    users_own = {*variables.PATHS, *(inheritance.array_variables or ())}
    return [name for name in names if name in users_own or (is_default(name) and not is_the_jobs(name))]


def odd_names(inherited: Inherited, sent: Mapping[str, str]) -> list[str]:
    """The sender's functions and odd variables that the submitter lacks."""
    is_kept = variables.matcher(_NEVER_DROPPED).match
    known = inherited.odd.keys() | inherited.functions.keys()
    return [
        name for name in sent if name and not (variables.is_plain(name) or is_kept(name) or name in known)
    ]
