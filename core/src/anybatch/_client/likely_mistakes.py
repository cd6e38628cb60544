"""Warns of jobs that are legal, and probably not what was meant."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from anybatch._client.job_scripts import dialects
from anybatch._client.warning import warn
from anybatch._plugins import discovery

_MOST_SCRIPTS = 100  # that one call reads
_SCRIPT_HEAD = 8192  # characters
_LIKENESS = 0.75  # of a misspelt name, as difflib measures it


class LikelyMistakes:
    """For the jobs of one call. It says each thing once."""

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._seen_native_keys: set[frozenset[str]] = set()
        self._seen_scripts: set[tuple[str, str]] = set()
        self._warned_of_directives = False

    def warn_of_misspelt_backend(self, native: Collection[str]) -> None:
        """`native` is keyed by backend, and ignored by the others."""
        names = frozenset(native)
        if not names or self._backend in names or names in self._seen_native_keys:
            return
        import difflib  # slow to import

        self._seen_native_keys.add(names)
        unknown = names - discovery.entry_points(discovery.BACKENDS).keys()
        for name in difflib.get_close_matches(self._backend, unknown, cutoff=_LIKENESS):
            warn(f"native has {name!r}, which is ignored: did you mean {self._backend!r}?")

    def warn_of_directives(self, job: Mapping[str, Any]) -> None:
        """Lines such as `#SBATCH`, in a shell command or in the script that a command runs."""
        if self._warned_of_directives:
            return
        command = job["command"]
        is_shell_text = isinstance(command, str)
        words = command.split(None, 2)[:2] if is_shell_text else command[:2]
        program = words[-1] if words[0].rpartition("/")[2] in ("bash", "sh") else words[0]
        text = command if is_shell_text else ""
        if script := self._head_of_new_script(job["cwd"], program):
            text += f"\n{script}"
        if "#" in text and (marker := next(iter(dialects.marked(text)), None)):
            self._warned_of_directives = True
            fix = "give the script itself to `anybatch submit` or to submit_script, or set directives"
            where = f"of {program!r:.80} " if script and marker in script else ""
            warn(f"anybatch does not read {marker} lines {where}in such a command: {fix}")

    def _head_of_new_script(self, cwd: str, program: str) -> str | None:
        if (cwd, program) in self._seen_scripts or len(self._seen_scripts) >= _MOST_SCRIPTS:
            return None
        self._seen_scripts.add((cwd, program))
        path = os.path.join(cwd, program)
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return None
        with open(path, errors="replace") as file:
            return file.read(_SCRIPT_HEAD)
