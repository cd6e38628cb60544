"""Runs on the node, where anybatch need not be installed: `runner.py FUNCTION CALLS RESULT`.

It writes (attempt, outcomes). An outcome is (worked, pickle, text), and each is pickled by itself, so
that a call which cannot travel fails alone. `text` is the traceback of a call that raised.
"""

import os
import pickle
import sys
import traceback
from typing import Any

Outcome = tuple[bool, bytes, str]


def _read(path: str) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)


def _failure(error: BaseException) -> Outcome:
    import cloudpickle

    text = "".join(traceback.format_exception(error))
    sys.stderr.write(text)
    try:
        return False, cloudpickle.dumps(error), text
    except Exception as cause:
        message = f"the call raised {type(error).__name__}, which cannot be pickled: {cause}"
        return False, pickle.dumps(pickle.PicklingError(message)), text


def _call(function: Any, stored: bytes) -> Outcome:
    import cloudpickle

    try:
        args, kwargs = pickle.loads(stored)
    except BaseException as error:
        return _failure(_explained(error, "the arguments"))
    try:
        value = function(*args, **kwargs)
    except BaseException as error:
        return _failure(error)
    try:
        return True, cloudpickle.dumps(value), ""
    except Exception as error:
        return _failure(pickle.PicklingError(f"the call's result cannot be pickled: {error}"))


def _explained(error: BaseException, what: str) -> BaseException:
    fix = " Ship your own packages with Executor(modules=[...])." if isinstance(error, ImportError) else ""
    error.add_note(f"This happened while {sys.executable} on the node unpickled {what}.{fix}")
    return error


def main(function_path: str, calls_path: str, result_path: str) -> int:
    """Make the calls, and return the job's exit code."""
    result_path = os.path.abspath(result_path)  # the function may change the folder
    home = os.path.dirname(os.path.abspath(__file__))
    calls = _read(calls_path)
    first, last, stored = _read(function_path)
    sys.path[:] = dict.fromkeys([os.path.join(home, "lib"), *first, *sys.path, *last])
    try:
        function = pickle.loads(stored)
    except BaseException as error:
        outcomes = [_failure(_explained(error, "the function"))] * len(calls)
    else:
        outcomes = [_call(function, call) for call in calls]
    with open(f"{result_path}.part", "wb") as file:
        pickle.dump((int(os.environ["ANYBATCH_ATTEMPT"]), outcomes), file)
    os.replace(f"{result_path}.part", result_path)
    return 0 if all(worked for worked, _, _ in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[-3:]))
