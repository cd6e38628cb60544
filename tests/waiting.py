"""Waiting on a condition, for the tests of every distribution."""

import time


def waiter(patience, pause):
    """An `until` that looks every `pause` seconds, and fails after `patience` unless told otherwise."""

    def until(condition, seconds=patience):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(pause)
        return result

    return until
