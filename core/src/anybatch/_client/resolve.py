"""Gives each job its defaults, lets the site's policies change it, and checks the result."""

import os
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import timedelta
from typing import Any

from anybatch._engine import entries
from anybatch._engine.cluster import Site
from anybatch._model import fields
from anybatch._model.spec import JobSpec, restore
from anybatch._model.units import format_duration, format_size
from anybatch._plugins import discovery
from anybatch.errors import ConfigError, RejectedError, SpecError

_DIRECTIVE = re.compile(r"^#(?:\$|[A-Z]{3,8})[ \t]+-", re.MULTILINE)


def _shown(name: str, value: Any) -> str:
    if isinstance(value, timedelta):
        return format_duration(value)
    return format_size(value) if name in ("memory", "disk") else str(value)


def _inside(path: str, cwd: str, name: str) -> str:
    relative = os.path.relpath(os.path.join(cwd, path), cwd)
    if relative.split("/")[0] in (".", ".."):
        raise SpecError(
            f"{name}: {path!r} is not inside the working folder {cwd}; move it or link to it there"
        )
    return relative


def _check_together(job: dict[str, Any]) -> None:
    """The rules that span fields. Fills in what one field implies for another."""
    if job.get("nodes") == 1:
        del job["nodes"]
    if job.get("gpus") == 0:
        del job["gpus"]
        job.pop("gpu_type", None)
    if "gpu_type" in job:
        job.setdefault("gpus", 1)
    if (ranks := job.get("ranks_per_node")) and job.setdefault("cpus", ranks) % ranks:
        raise SpecError(f"cpus is per node, so {job['cpus']} must be a multiple of ranks_per_node ({ranks})")
    if "warn_before" in job and not job.get("time", timedelta()) > job["warn_before"]:
        raise SpecError("warn_before needs a time limit that is longer than it: set time")
    if job.get("join_output") and "stderr" in job:
        raise SpecError("join_output sends stderr to stdout: leave out one of join_output and stderr")
    if job.get("grow", 1) > 1 and job.get("retries") and "memory" not in job and "time" not in job:
        raise SpecError("grow multiplies memory and time: set at least one of them")
    for name in ("inputs", "outputs"):
        if name in job:
            job[name] = tuple(_inside(path, job["cwd"], name) for path in job[name])
    command = job["command"]
    if "prefix" in job and isinstance(command, str) and len(os.fsencode(command)) > fields.MAX_WORD - 1000:
        raise SpecError("behind a prefix a shell command has at most 127 KiB: put it in a script")


class Resolver:
    """Resolves the specs of one call, and looks at each folder and request only once."""

    def __init__(self, site: Site, *, defaults: bool = True) -> None:
        if site.backend.policy_error:
            raise ConfigError(site.backend.policy_error)
        self._site = site
        self._defaults = site.config.defaults if defaults else {}
        self._adjusts = site.backend.adjusts
        self._connected = site.connect() is None
        self._folders: dict[Any, str] = {}
        self._present: set[str] = set()
        self._requests: dict[Any, str] = {}
        self._programs: set[tuple[str, str]] = set()
        self._natives: set[frozenset[str]] = set()
        self._warned = False

    def resolve(self, spec: JobSpec) -> tuple[dict[str, Any], str | None]:
        """The job's fields, and its request. A barrier has none."""
        if not isinstance(spec, JobSpec):
            raise SpecError(f"expected a JobSpec, not {spec!r:.60}: write JobSpec(command)")
        if spec.command is None:
            return {k: v for k, v in vars(spec).items() if k in ("name", "after", "after_any")}, None
        job = fields.layer(self._defaults, vars(spec))
        job["cwd"] = self._folder(job.get("cwd"))
        if self._adjusts:
            job = dict(vars(self._site.backend.adjust(restore(job))))
            if "command" not in job:
                raise ConfigError("a site policy removed the job's command")
            job["cwd"] = self._folder(job.get("cwd"))
        _check_together(job)
        for name, limit in self._site.config.limits.items():
            if name in job and job[name] > limit:
                raise RejectedError(
                    f"{name} {_shown(name, job[name])} is above the limit of {_shown(name, limit)} "
                    f"in {self._site.config.sources['limits', name]}: ask for less"
                    + self._origins(job, [name])
                )
        if "after" not in job and "after_any" not in job:  # a parent may yet make these
            self._require(
                job["cwd"], os.path.isdir, "the working folder {} does not exist: make it, or change cwd"
            )
            for path in job.get("inputs", ()):
                self._require(f"{job['cwd']}/{path}", os.path.exists, "the input {} does not exist")
            if "{" not in (stdin := job.get("stdin", "{")):
                self._require(
                    os.path.join(job["cwd"], stdin), os.path.exists, "the stdin file {} does not exist"
                )
        self._warn_of_directives(job)
        return job, self._request(job)

    def _folder(self, given: Any) -> str:
        if given not in self._folders:
            try:
                self._folders[given] = os.path.abspath(given or ".")
            except OSError:
                raise SpecError(
                    "the current folder no longer exists: change to another, or set cwd"
                ) from None
        return self._folders[given]

    def _require(self, path: str, test: Callable[[str], bool], message: str) -> None:
        if path not in self._present:
            if not test(path):
                raise SpecError(message.format(path))
            self._present.add(path)

    def _request(self, job: Mapping[str, Any]) -> str:
        asked = {name: job[name] for name in entries.REQUEST if name in job}
        key = fields.encode(asked) if "native" in asked else tuple(asked.items())
        if key not in self._requests:
            asked["native"] = {k: v for k, v in asked.pop("native", {}).items() if k == self._site.name}
            request = fields.encode({k: v for k, v in asked.items() if v != {}})
            if self._connected:
                try:
                    self._site.check(request)
                except SpecError as error:
                    raise SpecError(f"{error}{self._origins(job, self._site.lacks(request))}") from None
            self._warn_of_native(job.get("native", {}))
            self._requests[key] = request
        return self._requests[key]

    def _origins(self, job: Mapping[str, Any], names: Iterable[str]) -> str:
        """The end of a message about fields that the user may never have typed."""
        sources = self._site.config.sources
        given = (name for name in names if name in self._defaults and self._defaults[name] == job[name])
        return "".join(f". {name} is set under [defaults] in {sources['defaults', name]}" for name in given)

    def _warn_of_native(self, names: Collection[str]) -> None:
        own = self._site.name
        if names and own not in names and frozenset(names) not in self._natives:
            import difflib

            self._natives.add(frozenset(names))
            unknown = set(names) - set(discovery.entry_points(discovery.BACKENDS))
            for name in difflib.get_close_matches(own, unknown, cutoff=0.75):
                warnings.warn(f"native has {name!r}, which is ignored: did you mean {own!r}?", stacklevel=7)

    def _warn_of_directives(self, job: Mapping[str, Any]) -> None:
        if self._warned:
            return
        command = job["command"]
        words = command.split(None, 2)[:2] if isinstance(command, str) else command[:2]
        program = words[-1] if words[0].rpartition("/")[2] in ("bash", "sh") else words[0]
        text = command if isinstance(command, str) else ""
        if (job["cwd"], program) not in self._programs and len(self._programs) < 100:
            self._programs.add((job["cwd"], program))
            if os.path.isfile(path := os.path.join(job["cwd"], program)) and os.access(path, os.R_OK):
                with open(path, errors="replace") as file:
                    text += "\n" + file.read(8192)
        if "#" in text and (match := _DIRECTIVE.search(text)):
            self._warned = True
            directive = match[0].split()[0]
            fix = "ask with fields such as cpus and time, or with native"
            warnings.warn(f"anybatch does not read {directive} lines: {fix}", stacklevel=6)
