"""Makes a job's calls on the node. `files.py` describes what it reads and writes."""

import contextlib
import functools
import importlib.machinery
import os
import pickle
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from . import NAME_ON_NODE, files, module_values, ranks, settings, sources
from .files import Program, StoredOutcome
from .script import Namespace, Script, Unpickler

_PROGRAM_VARIABLE = "ANYBATCH_FUTURES_PROGRAM"  # tells the processes that a call starts
FOLDER_VARIABLE = "ANYBATCH_FUTURES_CWD"  # where the calls work, if that is not the job's folder
_LIBRARY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_ROOT = os.path.dirname(_LIBRARY)


def main(program_path: str, calls_path: str, result_path: str) -> int:
    """Make the calls, and return the job's exit code."""
    # A call may change the folder and the variables.
    program_path, calls_path, result_path = map(os.path.abspath, (program_path, calls_path, result_path))
    attempt, job_id = int(os.environ["ANYBATCH_ATTEMPT"]), os.environ["ANYBATCH_JOB_ID"]
    os.environ[_PROGRAM_VARIABLE] = program_path
    os.environ.setdefault("PYTHONUNBUFFERED", "1")  # as this process is, so that a kill loses no output
    program: Program = files.load(program_path)
    _set_search_path(program)
    os.chdir(os.environ.pop(FOLDER_VARIABLE, "."))
    if ranks.is_launched():
        rank = ranks.Rank(result_path, job_id, attempt)
        rank.meet()
        (outcome,) = _make_calls(program, files.load(calls_path)[-1])
        rank.finish(outcome)
        return 0
    outcomes = _make_calls(program, files.load(calls_path)[-1])
    with open(f"{result_path}.part", "wb") as file:
        pickle.dump((attempt, outcomes, job_id), file)
    os.replace(f"{result_path}.part", result_path)
    if all(returned for returned, _, _ in outcomes):
        if note := _note_on_edits():
            _log(f"{note}\n")
        return 0
    files.write(files.kept_failure(result_path, job_id), Path(result_path).read_bytes())
    return 1


def script_for_child() -> Namespace:
    """Rebuild the script in a process that a call has started. multiprocessing has set its `sys.path`."""
    program = files.load(os.environ[_PROGRAM_VARIABLE])
    script = _empty_script(program)
    script.define(Path(_ROOT, program["definitions"]).read_bytes())
    module_values.apply(files.load(Path(_ROOT, program["values"])), script.loads)
    settings.apply_after_imports(program["settings"] | {"start_method": None})
    return {name: value for name, value in script.namespace.items() if name != "__name__"}


def _set_search_path(program: Program) -> None:
    stubs = os.path.join(_ROOT, program["sources"])
    nodes_own = [entry for entry in sys.path if os.path.abspath(entry) != _LIBRARY]
    if program["search_first"]:
        entries = [_LIBRARY, stubs, *program["search_first"], *nodes_own]
    else:
        entries = [_LIBRARY, *nodes_own, stubs, *program["search_last"]]
    sys.path[:] = dict.fromkeys(entries)


def _empty_script(program: Program) -> Script:
    """Put a new module in the place of `__main__`."""
    wanted = program["settings"]
    sources.install(os.path.join(_ROOT, program["sources"]), wanted["script"])
    module = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    if wanted["script"]:
        module.__file__ = wanted["script"]
    module.__package__ = wanted["package"]
    module.__spec__ = _MainSpec(f"{NAME_ON_NODE}.child_main", None)
    return Script(module, files.load(os.path.join(_ROOT, program["spares"])))


class _MainSpec(importlib.machinery.ModuleSpec):
    """Its name is what multiprocessing runs in a new process. Relative imports go by its `parent`."""

    @property
    def parent(self) -> str:
        return sys.modules["__main__"].__package__ or ""


def _make_calls(program: Program, calls: list[bytes]) -> list[StoredOutcome]:
    script = _empty_script(program)
    settings.apply_before_imports(program["settings"])
    try:
        script.define(Path(_ROOT, program["definitions"]).read_bytes())
        unpickler = Unpickler(program["function"], script.namespace)
        args, kwargs = unpickler.load()
        function, initializer, initargs = unpickler.load()
        if args or kwargs:
            function = functools.partial(function, *args, **kwargs)
    except BaseException as error:
        return [_failure(script, _noted(error, "the function"))] * len(calls)
    # Unpickling a function sets the globals that it uses, so none may follow the initializer or a call.
    all_arguments = [_unpickle_arguments(script, call) for call in calls]
    calls.clear()  # they may be large
    try:
        module_values.apply(files.load(Path(_ROOT, program["values"])), script.loads)
    except BaseException as error:
        return [_failure(script, _noted(error, "what was set on your modules"))] * len(all_arguments)
    settings.apply_after_imports(program["settings"])
    if initializer is not None:
        try:
            initializer(*initargs)
        except BaseException as error:
            return [_failure(script, _broken_by(error))] * len(all_arguments)
    return [_call(script, function, arguments) for arguments in all_arguments]


def _unpickle_arguments(script: Script, call: bytes) -> Any:
    try:
        return script.loads(call)
    except BaseException as error:
        return _noted(error, "the arguments")


def _call(script: Script, function: Any, arguments: Any) -> StoredOutcome:
    if isinstance(arguments, BaseException):
        return _failure(script, arguments)
    args, kwargs = arguments
    try:
        value = function(*args, **kwargs)
    except BaseException as error:
        return _failure(script, error)
    try:
        return True, script.dumps(value), ""
    except Exception as error:
        return _failure(script, pickle.PicklingError(f"the call's result cannot be pickled: {error}"))


def _failure(script: Script, error: BaseException) -> StoredOutcome:
    if note := _note_on_edits():
        with contextlib.suppress(AttributeError):  # a frozen dataclass takes none
            error.add_note(note)
    text = "".join(traceback.format_exception(error))
    _log(text)
    try:
        return False, script.dumps(error), text
    except Exception as cause:
        message = f"the call raised {type(error).__name__}, which cannot be pickled: {cause}"
        return False, pickle.dumps(pickle.PicklingError(message)), text


def _log(text: str) -> None:
    os.write(2, text.encode(errors="backslashreplace"))  # the call may have closed or replaced `sys.stderr`


def _note_on_edits() -> str | None:
    if not (edited := sources.edited_since_submit()):
        return None
    return (
        f"This ran the submitted copy of {', '.join(edited)}, without the edits made since, and so does "
        "`anybatch retry`. To run them, submit the call again from Python."
    )


def _noted(error: BaseException, what: str) -> BaseException:
    note = f"This happened while {sys.executable} on the node unpickled {what}."
    if isinstance(error, ImportError):
        note += " Install the package there, or ship it with Executor(modules=[...])."
    error.add_note(note)
    return error


def _broken_by(cause: BaseException) -> BaseException:
    from concurrent.futures.process import BrokenProcessPool

    error = BrokenProcessPool(f"the initializer raised {cause!r}, so the call was not made")
    error.__cause__ = cause
    return error
