"""The key of a job: digests of what it does, by which a later start knows it and tells what has changed.

Journals store keys, so any change to how they are made would run finished work again.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from anybatch import JobSpec, SpecError
from anybatch_farm._graph.defaults import with_defaults
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._resume import words

# What a job does, beside its command. Resources are left out, so that asking for more memory repeats no
# finished work. Its hosts are part of it: a file may run one command on each of several machines.
SETTINGS = ("cwd", "name", "prefix", "setup", "env", "stdin", "stdout", "stderr", "hosts", "launcher")
# With a launcher, these say how often the command runs. Without one they are resources.
_RANK_COUNTS = ("ranks", "nodes", "ranks_per_node")
_SWITCHES = {"join_output": False, "inherit_env": True}  # each with the value that changes nothing
CONTENT_FIELDS = ("command", *SETTINGS, *_SWITCHES)

_READS_INDEX = re.compile(r"ANYBATCH_INDEX|SLURM_ARRAY_TASK_ID|SGE_TASK_ID|LSB_JOBINDEX|PBS_ARRAY|\{index\}")
# These differ from one login or job to the next, or are renewed, and say nothing of the work.
_PASSING_VARIABLE = re.compile(
    r"""
    (?: PWD | OLDPWD | TMP | \w*TMPDIR | HOSTNAME | SHLVL | DISPLAY | TERM | COLUMNS | LINES | _ )\Z
    | (?: ANYBATCH | SLURM | SGE | LSB | PBS | JOB | SSH | XDG | CUDA_VISIBLE )_ | NSLOTS | KRB5
    | (?: (?:LD_)?LIBRARY_ | PKG_CONFIG_ | C | MAN | MODULE | PYTHON | CLASS )? PATH\Z
    | (?: \w+_ )? (?: TOKEN | SECRET | PASSWORD | (?:API|ACCESS|SECRET)_KEY | CREDENTIALS )\Z
    """,
    re.VERBOSE,
)
_SUBCOMMAND = re.compile(r"\s*\S+\s+(?:-m\s+)?([A-Za-z./][\w./-]*)(?!\S)")
_MOST_WRITTEN = 4
_ENCODER = json.JSONEncoder(default=str, sort_keys=True, skipkeys=True, check_circular=False)


class Key(NamedTuple):
    """The parts of a key. None has a `|` in it.

    Attributes:
        command: The digest of its command.
        settings: `FIELD:DIGEST` for each of the other fields that say what it does.
        parents: The digest of what its parents do.
        step: The same for all jobs that are surely of one step.
        kin: The same for those that may be: `--cmd` names no step, so an edit looks like another command.
        variables: `NAME:DIGEST` for each inherited variable that its command reads.
        writes: The digest of each file that it plainly writes.
        start: Names the start that submitted it.
    """

    command: str
    settings: str
    parents: str
    step: str
    kin: str
    variables: str
    writes: str
    start: str = ""

    def __str__(self) -> str:
        return "|".join(self)

    @classmethod
    def parse(cls, text: str) -> "Key":
        return cls(*text.split("|")[: len(cls._fields)])

    @property
    def folder(self) -> str:
        return self.settings.partition(" ")[0]


def is_current_form(text: str) -> bool:
    """Return False for a key of `released_keys`."""
    return "|" in text


def by_name(part: str) -> dict[str, str]:
    """The digests in `Key.settings` or `Key.variables`."""
    return dict(pair.split(":") for pair in part.split())


def digest(text: str, size: int = 6) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


def encode(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError):  # the job's spec will say what is wrong
        return ""


class Describer:
    """Says what each task of a graph does, with its flags and the configuration beneath its own fields.

    Args:
        configured: The configuration's defaults.
        template: The text of `--cmd`.
    """

    def __init__(self, graph: Graph, configured: Mapping[str, Any], template: str | None) -> None:
        self._graph = graph
        self._defaults = with_defaults(configured, graph.defaults)
        self._template = template
        self._real_folder = functools.lru_cache(maxsize=1024)(self._resolve)
        self._setting = functools.lru_cache(maxsize=1024)(_setting)

    def _resolve(self, folder: str) -> str:
        try:
            return os.path.realpath(folder)
        except (OSError, ValueError):  # the job's spec will say what is wrong
            return folder

    def folder(self, task: Task) -> str:
        """The real path of its working folder."""
        return self._real_folder(str(task.own.get("cwd") or self._defaults.get("cwd") or "."))

    def paths(self, task: Task, field: str) -> list[str]:
        """What it declares in `inputs`, `outputs`, `stdin` or `stdout`, as it is written."""
        value = task.own.get(field, self._defaults.get(field))
        if not value or task.hidden or task.own.get("command") is None:
            return []
        given = value if isinstance(value, list | tuple) else [value]
        paths = [str(path) for path in given if "\0" not in str(path)]
        return paths if field in ("inputs", "outputs") else [path for path in paths if "{" not in path]

    def whole_path(self, task: Task, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder(task), path))

    def assign_keys(self) -> None:
        """Set each task's `key`, which has no start yet."""
        for task in self._graph.tasks:
            task.key = str(self._key(task))

    def _key(self, task: Task) -> Key:
        parents = sorted("|".join(parent.key.split("|", 2)[:2]) for parent in task.parents)
        parents_digest = digest(" ".join(parents)) if parents else ""
        if task.hidden:  # its children see its parents through it
            return Key(parents_digest, "", "", "", "", "", "")
        fields = with_defaults(self._defaults, task.own) | {"cwd": self.folder(task)}
        command = fields.get("command")
        text = words.as_text(task.shown or command)
        settings = [self._setting(name, encode(fields[name])) for name in SETTINGS if fields.get(name)]
        if fields.get("launcher"):
            settings += [
                self._setting(name, encode(fields[name])) for name in _RANK_COUNTS if fields.get(name)
            ]
        settings += [f"{name}:1" for name, usual in _SWITCHES.items() if fields.get(name, usual) != usual]
        if _READS_INDEX.search(f"{text} {fields.get('stdin')} {fields.get('stdout')}"):
            settings.append(f"index:{task.index}")
        return Key(
            digest(encode(command), 10),
            " ".join(settings),
            parents_digest,
            *self._step_and_kin(task, fields),
            variables=_variables(text, fields) if "$" in text else "",
            writes=self._writes(task, text),
        )

    def _step_and_kin(self, task: Task, fields: Mapping[str, Any]) -> tuple[str, str]:
        name = str(task.step or fields.get("name") or "")
        if self._template is None:
            return (digest(name, 4) if name else ""), ""
        subcommand = _SUBCOMMAND.match(self._template)
        return digest(f"{name} {self._template}", 4), digest(f"{name} {subcommand and subcommand[1]}", 4)

    def _writes(self, task: Task, command: str) -> str:
        paths = [*self.paths(task, "outputs"), *words.written(command), *self.paths(task, "stdout")]
        whole = dict.fromkeys(self.whole_path(task, path) for path in paths if not words.is_device(path))
        return " ".join(digest(path) for path in list(whole)[:_MOST_WRITTEN])


def _setting(name: str, encoded: str) -> str:
    """One value has one digest, whether a flag, the file or the configuration has given it."""
    with contextlib.suppress(SpecError, ValueError):  # the job's spec will say what is wrong
        encoded = encode(getattr(JobSpec(None, **{name: json.loads(encoded)}), name))
    return f"{name}:{digest(encoded)}"


def _variables(command: str, fields: Mapping[str, Any]) -> str:
    if fields.get("inherit_env") is False:
        return ""
    own = fields.get("env") if isinstance(fields.get("env"), Mapping) else None
    return " ".join(
        f"{name}:{digest(os.environ[name])}"
        for name in words.variables(command)
        if name in os.environ and name not in (own or ()) and not _PASSING_VARIABLE.match(name)
    )
