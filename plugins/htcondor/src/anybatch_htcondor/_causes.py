"""What the codes and words of a hold, an eviction or a removal name as its cause."""

import re

from anybatch import State

# From condor_holdcodes.h. Any other code is a plain failure, such as a missing file.
_JOB_POLICY, _MACHINE_POLICY, _SCHEDD_POLICY = 3, 21, 26
_OUT_OF_RESOURCES = 34
_TIME_LIMITS = (46, 47)
# The starter's subcodes, and those of the ready-made machine policies: CPUs, memory, time and disk.
_SUBCODES = {101: State.FAILED, 102: State.OUT_OF_MEMORY, 103: State.TIMEOUT, 104: State.FAILED}

_SENDER = re.compile(r"Error from \S+: ")  # a machine, which may be called "bigmemory"
_DISK = re.compile(r"disk|KB of space", re.IGNORECASE)
_WORDS = {
    State.OUT_OF_MEMORY: re.compile(r"memory", re.IGNORECASE),
    State.TIMEOUT: re.compile(r"(wall|run)[ -]?(clock )?time|time limit", re.IGNORECASE),
    State.FAILED: _DISK,
}


def of_code(code: int, subcode: int | None, reason: str) -> State:
    """The end that a hold with this code means. An eviction has the same codes."""
    reason = _SENDER.sub("", reason)
    if code in _TIME_LIMITS:
        return State.TIMEOUT
    if code in (_OUT_OF_RESOURCES, _MACHINE_POLICY) and subcode in _SUBCODES:
        return _SUBCODES[subcode]
    if code == _OUT_OF_RESOURCES:  # before 24.0.12, memory and disk both have subcode 0
        return State.FAILED if _DISK.search(reason) else State.OUT_OF_MEMORY
    if code in (_JOB_POLICY, _MACHINE_POLICY, _SCHEDD_POLICY):
        return of_policy(reason)
    return State.FAILED


def is_limit(code: int, subcode: int | None, reason: str) -> bool:
    """Whether the code says that a running job outgrew something."""
    if code == _OUT_OF_RESOURCES or (code == _MACHINE_POLICY and subcode in _SUBCODES):
        return True
    return of_code(code, subcode, reason) is not State.FAILED


def of_policy(reason: str) -> State:
    """The one cause that a policy's message names, or else `failed`.

    A policy with no message of its own is quoted whole, which does not say what part of it fired.
    """
    named = [state for state, words in _WORDS.items() if words.search(reason)]
    return named[0] if len(named) == 1 and "||" not in reason else State.FAILED
