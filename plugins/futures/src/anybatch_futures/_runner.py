"""Makes a job's calls on the node: `runner.py FUNCTION CALLS RESULT`.

A copy of this file runs from the spool, where anybatch need not be installed. Each file is one pickle of
built-in types:

    FUNCTION    (folders to search first, folders to search last, the pickled function)
    CALLS       [the pickled (args, kwargs) of each call]
    RESULT      (the attempt's number, [(returned, the pickled value or exception, traceback) of each call])

Calls and outcomes are pickled one by one, so that a call which cannot travel fails alone. cloudpickle is
imported late, since it is found only once `main` has set `sys.path`.
"""

import os
import pickle
import sys
import traceback
from typing import Any

StoredOutcome = tuple[bool, bytes, str]


def main(function_path: str, calls_path: str, result_path: str) -> int:
    """Make the calls, and return the job's exit code."""
    result_path = os.path.abspath(result_path)  # the function may change the folder
    library = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib")
    calls = _load(calls_path)
    search_first, search_last, pickled_function = _load(function_path)
    sys.path[:] = dict.fromkeys([library, *search_first, *sys.path, *search_last])
    try:
        function = pickle.loads(pickled_function)
    except BaseException as error:
        outcomes = [_unpickling_failure(error, "the function")] * len(calls)
    else:
        outcomes = [_call(function, call) for call in calls]
    with open(f"{result_path}.part", "wb") as file:
        pickle.dump((int(os.environ["ANYBATCH_ATTEMPT"]), outcomes), file)
    os.replace(f"{result_path}.part", result_path)
    return 0 if all(returned for returned, _, _ in outcomes) else 1


def _load(path: str) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)


def _call(function: Any, pickled_arguments: bytes) -> StoredOutcome:
    import cloudpickle

    try:
        args, kwargs = pickle.loads(pickled_arguments)
    except BaseException as error:
        return _unpickling_failure(error, "the arguments")
    try:
        value = function(*args, **kwargs)
    except BaseException as error:
        return _failure(error)
    try:
        return True, cloudpickle.dumps(value), ""
    except Exception as error:
        return _failure(pickle.PicklingError(f"the call's result cannot be pickled: {error}"))


def _failure(error: BaseException) -> StoredOutcome:
    import cloudpickle

    text = "".join(traceback.format_exception(error))
    sys.stderr.write(text)
    try:
        return False, cloudpickle.dumps(error), text
    except Exception as cause:
        message = f"the call raised {type(error).__name__}, which cannot be pickled: {cause}"
        return False, pickle.dumps(pickle.PicklingError(message)), text


def _unpickling_failure(error: BaseException, what: str) -> StoredOutcome:
    note = f"This happened while {sys.executable} on the node unpickled {what}."
    if isinstance(error, ImportError):
        note += " Ship your own packages with Executor(modules=[...])."
    error.add_note(note)
    return _failure(error)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[-3:]))
