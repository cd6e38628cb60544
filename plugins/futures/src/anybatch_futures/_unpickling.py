"""Loads stored results and arguments, in the program that made the calls or in any later one."""

import functools
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anybatch
from anybatch_futures._node import files, script
from anybatch_futures._node.files import Program


class Reader:
    """What a pickle names of the script is this program's own, if this is that script, or else a copy."""

    def __init__(self) -> None:
        self._programs: dict[Path, Program] = {}
        self._bound: dict[Path, Any] = {}  # by the program's file
        self._copies: dict[tuple[Path, str], Any] = {}  # by the executor's folder, and the name

    def loads(self, pickled: bytes, calls_file: Path) -> Any:
        """Load an argument or an outcome of the job that has this file."""
        return _Unpickler(
            pickled, functools.cache(functools.partial(self._find_in_script, calls_file))
        ).load()

    def arguments(self, pickled: bytes, calls_file: Path, program_file: Path) -> tuple[Any, Any]:
        """Load a call's `args` and `kwargs`, with those that a `functools.partial` binds."""
        if program_file not in self._bound:
            self._bound[program_file] = self.loads(self._program(program_file)["function"], calls_file)
        bound_args, bound_kwargs = self._bound[program_file]
        args, kwargs = self.loads(pickled, calls_file)
        return (*bound_args, *args), bound_kwargs | kwargs

    def _program(self, program_file: Path) -> Program:
        if program_file not in self._programs:
            self._programs = {program_file: files.load(program_file)}
        return self._programs[program_file]

    def _find_in_script(self, calls_file: Path, name: str) -> Any:
        root = calls_file.parent.parent
        program, own = self._program(root / files.load(calls_file)[1]), vars(sys.modules["__main__"])
        if name in own and _is_same_script(own.get("__file__"), program["settings"]["script"]):
            return own[name]
        if (root, name) not in self._copies:
            defined = script.load_definitions((root / program["definitions"]).read_bytes(), {})
            if name not in defined:
                defined = script.load_definitions(files.load(root / program["spares"])[name], {})
            self._copies[root, name] = defined[name]
        return self._copies[root, name]


def _is_same_script(ours: str | None, theirs: str | None) -> bool:
    return ours == theirs or bool(ours and theirs and Path(ours).resolve() == Path(theirs).resolve())


class _Unpickler(script.Unpickler):
    """Also finds anybatch's public names wherever they are now.

    A pickle names the private module that defined a class, and another release may have written it.
    """

    def __init__(self, pickled: bytes, find_in_script: Callable[[str], Any]) -> None:
        super().__init__(pickled, {})
        self._find_in_script = find_in_script

    def find_class(self, module: str, name: str) -> Any:
        if module == "__main__":
            first, *rest = name.split(".")
            try:
                return functools.reduce(getattr, rest, self._find_in_script(first))
            except KeyError:
                raise pickle.UnpicklingError(f"the script did not define {name}") from None
        try:
            return super().find_class(module, name)  # first, since a private class may share a public name
        except (ImportError, AttributeError):
            if module.startswith("anybatch.") and name.partition(".")[0] in anybatch.__all__:
                return super().find_class("anybatch", name)
            raise
