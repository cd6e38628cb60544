"""Chooses the backend that reads a script's directives."""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from anybatch._config import Config
from anybatch._model.directives import Reading, Script
from anybatch._plugins import discovery
from anybatch._plugins.backend import Backend, load_backend
from anybatch.errors import ConfigError, SpecError

AUTO = "auto"
IGNORE = "ignore"

MARKERS = {"slurm": "#SBATCH", "pbs": "#PBS", "lsf": "#BSUB", "sge": "#$"}
"""Only to name the package that is missing. Any backend may read a dialect of its own."""

_ANY_DIRECTIVE = re.compile(r"^[ \t]*(#(?:\$|[A-Z]{3,8}|[a-z]+:))[ \t]*-{1,2}[A-Za-z@]", re.MULTILINE)
_MARKER_AND_OPTION = re.compile(r"^[ \t]*#[ \t]?[^\s#!]{1,20}[ \t]*(?:-|\w+=)", re.MULTILINE)
_WORD_AND_OPTION = re.compile(r"^(#[A-Za-z]{3,6})[ \t]+-{1,2}[A-Za-z]", re.MULTILINE)
# The markers of schedulers that we have no package for.
_WITHOUT_PACKAGE = ("#COBALT", "#FLUX", "#flux:", "#MSUB", "#OAR", "#PJM", "#HQ")
_ALTERNATIVE = "or run it without them: --directives ignore"


class Dialect(NamedTuple):
    """A script as one backend reads it. `passed_over` are the markers of other schedulers' lines in it."""

    backend: str
    reading: Reading
    passed_over: dict[str, int]


def marked(text: str) -> dict[str, int]:
    """The markers of schedulers in this text, each with its first line."""
    first: dict[str, int] = {}
    for match in _ANY_DIRECTIVE.finditer(text):
        if match[1] not in first and (match[1] in MARKERS.values() or match[1] in _WITHOUT_PACKAGE):
            first[match[1]] = text.count("\n", 0, match.start()) + 1
    return first


def misspelt(text: str) -> dict[int, str]:
    """The lines that would be directives but for a slip in their marker, each with why it is not read."""
    return {
        number: f"{match[1]} is a comment, unlike {marker}"
        for number, line in enumerate(text.split("\n"), 1)
        if (match := _WORD_AND_OPTION.match(line))
        for marker in MARKERS.values()
        if match[1] != marker and _is_slip(match[1].upper(), marker)
    }


def _is_slip(word: str, marker: str) -> bool:
    """Letters are swapped, or one is missing. One that is added is how people switch a line off."""
    shortened = (marker[:at] + marker[at + 1 :] for at in range(1, len(marker)))
    return sorted(word) == sorted(marker) or word in shortened


def may_have_directives(text: str) -> bool:
    """Whether it is worth asking the backends: some comment looks like a marker and an option."""
    return _MARKER_AND_OPTION.search(text) is not None


class Dialects:
    """The installed backends as readers. One is loaded only for a script that may need it."""

    def __init__(self, own: Backend, config: Config) -> None:
        self._own = own
        self._config = config
        self._loaded = {own.name: own}

    def read(self, script: Script, wanted: str) -> Dialect | None:
        """The scheduler's own dialect comes first. Of several others, the user has to choose."""
        markers = marked(script.text)
        if wanted != AUTO:
            found = self._read_as(wanted, script)
            if found is None:
                raise SpecError(
                    f"it has no directive that the {wanted} backend reads: leave out --directives"
                )
        else:
            found = self._read_as(self._own.name, script)
            if found is None or not asks_for_anything(found[1]):
                found = self._read_as_other(script, markers) or found
        if found is None:
            return None
        name, reading = found
        markers.pop(MARKERS.get(name, ""), None)
        return Dialect(name, reading, markers)

    def _read_as(self, name: str, script: Script) -> tuple[str, Reading] | None:
        if name not in self._loaded:
            self._loaded[name] = load_backend(name, self._config, policies=False)
        reading = self._loaded[name].read_script(dataclasses.replace(script, is_own=name == self._own.name))
        return (name, reading) if reading else None

    def _read_as_other(self, script: Script, markers: dict[str, int]) -> tuple[str, Reading] | None:
        readings = list(self._others(script))
        found = [each for each in readings if asks_for_anything(each[1])]
        if len(found) > 1:
            names = [name for name, _ in found]
            raise SpecError(
                f"it has directives for {' and '.join(names)}, and none for {self._own.name}: "
                f"choose one, as with --directives {names[0]}"
            )
        if not found:
            self._refuse_unread(script, markers)
        return next(iter(found or readings), None)

    def _others(self, script: Script) -> Iterator[tuple[str, Reading]]:
        for name in sorted(discovery.entry_points(discovery.BACKENDS).keys() - {self._own.name}):
            if name in MARKERS and MARKERS[name] not in script.text:
                continue
            try:
                if found := self._read_as(name, script):
                    yield found
            except ConfigError:  # a broken plugin harms no script but those in its dialect
                if name in MARKERS:
                    raise

    def _refuse_unread(self, script: Script, markers: dict[str, int]) -> None:
        backend_of = {marker: name for name, marker in MARKERS.items()}
        for marker, line in markers.items():
            name = backend_of.get(marker)
            is_read = name in self._loaded and "read_script" in self._loaded[name].hooks
            if not is_read and not next(script.lines(marker, indented=True)).is_late:
                fix = f"install plugins/{name}" if name else "install a backend that does"
                raise SpecError(f"line {line}: no installed backend reads {marker}: {fix}, {_ALTERNATIVE}")


def asks_for_anything(reading: Reading) -> bool:
    """A script that writes another, in a here-document, has directives that are not its own."""
    return not reading.directives or not all(each.ignored for each in reading.directives)
