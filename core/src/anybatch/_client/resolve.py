"""Gives each job its defaults, lets the site's policies change it, and checks the result."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from anybatch._client.defaults import DefaultLayers, Layered
from anybatch._client.job_scripts import origins
from anybatch._client.job_scripts.reader import JobScript, ScriptReader
from anybatch._client.likely_mistakes import LikelyMistakes
from anybatch._engine.cluster import Cluster
from anybatch._engine.site_rules import SiteRules, amount, shown
from anybatch._model import fields, launchers, ranks
from anybatch._model.placement import without_policies
from anybatch._model.spec import JobSpec
from anybatch._model.workers import Workers
from anybatch.errors import ConfigError, RejectedError, SpecError

_BARRIER_FIELDS = ("name", "after", "after_any")
_OWN_STREAM = re.compile(r"/dev/(std(in|out|err)|tty|fd/[0-9]+)|/proc/self/fd/[0-9]+")
_WRAPPER_BYTES = 1000  # that the job script adds to a shell command behind a prefix


class Resolved(NamedTuple):
    """A job's final fields, and its request. A barrier has none."""

    fields: dict[str, Any]
    request: str | None
    script: JobScript | None = None


class Resolver:
    """Resolves the specs of one call, and looks at each folder and request only once."""

    def __init__(
        self,
        cluster: Cluster,
        *,
        use_defaults: bool = True,
        environment: Mapping[str, str] | None = None,
        workers: Workers | None = None,
        pack: int | None = None,
    ) -> None:
        if cluster.backend.policy_error:
            raise ConfigError(cluster.backend.policy_error)
        self._cluster = cluster
        self._workers = workers
        self._defaults = DefaultLayers(cluster, environment) if use_defaults else None
        self._scripts = ScriptReader(cluster, environment)
        self._rules = SiteRules(cluster, pack)
        self._has_policies = cluster.backend.adjusts
        self._connected = cluster.can_connect()
        self._mistakes = LikelyMistakes(cluster.name)
        self._absolute_folders: dict[Any, str] = {}
        self._existing_paths: set[str] = set()
        self._requests: dict[Any, str] = {}

    def resolve(self, spec: JobSpec, script_copy: str | None = None) -> Resolved:
        """With `script_copy`, directives are read from that copy of a submitted script."""
        if not isinstance(spec, JobSpec):
            raise SpecError(f"expected a JobSpec, not {spec!r:.60}: write JobSpec(command)")
        if spec.command is None:
            return Resolved(
                {name: value for name, value in vars(spec).items() if name in _BARRIER_FIELDS}, None
            )
        own, script = vars(spec), None
        if script_copy:
            own, script = self._scripts.apply_copy(own, script_copy)
        elif "directives" in own:
            own, script = self._scripts.apply(own)
        layered = self._defaults.under(own) if self._defaults else Layered(dict(own))
        job = layered.fields
        if self._workers and self._workers.seconds and "time" not in own:
            job.pop("time", None)  # a default is for the scheduler's jobs, and those have been given theirs
        job["cwd"] = self._absolute(job.get("cwd"))
        if self._has_policies:
            job = self._apply_policies(job, layered)
        _fill_in_implied(job)
        if "launcher" in job:
            job["launcher"] = self._launcher(job["launcher"])
        _check_together(job)
        if self._workers:
            self._workers.check_job(job)
        self._check_limits(job, layered, script)
        if "after" not in job and "after_any" not in job:  # or else a parent may yet make them
            self._check_files(job, script)
        if script:
            self._check_limits(script.with_implied(job), layered, script)
            self._check_open_ended(script)
            job["directives"] = script.record(job, self._cluster.name)
        elif "directives" not in job:  # or else they are to be ignored
            self._mistakes.warn_of_directives(job)
        return Resolved(job, self._request(job, layered, script), script)

    def _absolute(self, folder: Any) -> str:
        if folder not in self._absolute_folders:
            try:
                self._absolute_folders[folder] = os.path.abspath(folder or ".")
            except OSError:
                raise SpecError(
                    "the current folder no longer exists: change to another, or set cwd"
                ) from None
        return self._absolute_folders[folder]

    def _launcher(self, given: launchers.Launcher) -> launchers.Launcher:
        cluster = self._cluster
        launcher = launchers.look_up(given, cluster.config.launchers)
        if launcher == "srun" and self._connected and cluster.capabilities.launcher != "srun":
            raise SpecError(
                f"srun cannot start ranks in a job of the {cluster.name} backend: use launcher auto"
            )
        return launcher

    def _apply_policies(self, job: Mapping[str, Any], layered: Layered) -> dict[str, Any]:
        try:
            adjusted = self._rules.adjust(job)
        except RejectedError as error:
            if layered.variables:
                raise RejectedError(f"{error}. The environment sets {', '.join(layered.variables)}") from None
            raise
        if "command" not in adjusted:
            raise ConfigError("a site policy removed the job's command")
        if self._workers:  # the scheduler gets those, and the policies place them by their own size
            adjusted = without_policies(adjusted, adjusted)
        adjusted["cwd"] = self._absolute(adjusted.get("cwd"))
        return adjusted

    def _check_limits(self, job: Mapping[str, Any], layered: Layered, script: JobScript | None) -> None:
        for name, limit in self._cluster.config.limits.items():
            if name in job and job[name] > limit:
                origin = layered.origins(job, [name]) + _lines_behind(script, name)
                raise RejectedError(f"{shown(name, job[name])} is {self._above_limit(name)}{origin}")
        if excess := self._cluster.excess_of_ranks(job):
            name, total = excess[0]
            raise RejectedError(
                f"its ranks come to {shown(name, total)}, {self._above_limit(name)}"
                f"{_lines_behind(script, name)}"
            )

    def _check_open_ended(self, script: JobScript) -> None:
        """A script may ask for a range, or for all that there is."""
        limits = self._cluster.config.limits
        for name, most in script.translation.most.items():
            if name in limits and (most is None or most > limits[name]):
                raise RejectedError(
                    f"{shown(name, most)} is {self._above_limit(name)}{script.origins([name])}"
                )

    def _check_as_sent(self, job: Mapping[str, Any], layered: Layered, script: JobScript | None) -> None:
        """Native words, or the backend itself, may ask for more than the fields say."""
        if above := self._rules.above_limits(job):
            name, value = above
            variables = f". The environment sets {', '.join(layered.variables)}" if layered.variables else ""
            raise RejectedError(
                f"{self._cluster.name} would be asked for {shown(name, value)}, {self._above_limit(name)}"
                f"{_lines_behind(script, name)}{variables}"
            )

    def _above_limit(self, name: str) -> str:
        config = self._cluster.config
        limit = amount(name, config.limits[name])
        return f"above the limit of {limit} in {config.sources['limits', name]}: ask for less"

    def _check_files(self, job: Mapping[str, Any], script: JobScript | None) -> None:
        cwd = job["cwd"]
        if not self._exists(cwd, os.path.isdir):
            origin = script.origins(["cwd"]) if script else ""
            raise SpecError(f"the working folder {cwd} does not exist: make it, or change cwd{origin}")
        for path in job.get("inputs", ()):
            if not self._exists(f"{cwd}/{path}", os.path.exists):
                raise SpecError(f"the input {cwd}/{path} does not exist")
        is_plain_path = "stdin" in job and "{" not in job["stdin"]  # a placeholder is not yet filled in
        if is_plain_path and not self._exists(stdin := os.path.join(cwd, job["stdin"]), os.path.exists):
            origin = script.origins(["stdin"]) if script else ""
            raise SpecError(f"the stdin file {stdin} does not exist{origin}")

    def _exists(self, path: str, test: Callable[[str], bool]) -> bool:
        if path not in self._existing_paths and test(path):
            self._existing_paths.add(path)
        return path in self._existing_paths

    def _request(self, job: Mapping[str, Any], layered: Layered, script: JobScript | None) -> str:
        asked = {name: job[name] for name in fields.REQUEST if name in job}
        key = fields.encode(asked) if "native" in asked else tuple(asked.items())  # a dict cannot be a key
        if key not in self._requests:
            self._check_as_sent(job, layered, script)
            self._requests[key] = self._new_request(job, asked, layered)
        return self._requests[key]

    def _new_request(self, job: Mapping[str, Any], asked: dict[str, Any], layered: Layered) -> str:
        """Of `native` it has only this backend's part, and that comes last."""
        cluster, native = self._cluster, asked.pop("native", {})
        if cluster.name in native:
            asked["native"] = {cluster.name: native[cluster.name]}
        request = fields.encode(asked)
        if self._connected:  # or else it is checked when it is sent
            try:
                cluster.check_request(request)
            except SpecError as error:
                raise SpecError(f"{error}{layered.origins(job, cluster.unsupported(request))}") from None
        self._mistakes.warn_of_misspelt_backend(native)
        return request


def _lines_behind(script: JobScript | None, name: str) -> str:
    """Any count may follow from the others."""
    return script.origins(origins.COUNTS if name in origins.COUNTS else [name]) if script else ""


def _fill_in_implied(job: dict[str, Any]) -> None:
    """Drop what says nothing, and set what one field implies for another."""
    ranks.settle_counts(job)
    if job.get("gpus") == 0:
        del job["gpus"]
        job.pop("gpu_type", None)
    if "gpu_type" in job:
        job.setdefault("gpus", 1)


def _check_together(job: dict[str, Any]) -> None:
    """The rules that span fields. It makes `inputs` and `outputs` relative to `cwd`."""
    if "warn_before" in job and job.get("time", timedelta(0)) <= job["warn_before"]:
        raise SpecError("warn_before needs a time limit that is longer than it: set time")
    if job.get("launcher") == "fork" and "nodes" in job:
        raise SpecError("fork starts ranks on one node only: leave out nodes, or use launcher auto")
    if job.get("join_output") and "stderr" in job:
        raise SpecError("join_output sends stderr to stdout: leave out one of join_output and stderr")
    if job.get("grow", 1) > 1 and job.get("retries") and "memory" not in job and "time" not in job:
        raise SpecError("grow multiplies memory and time: set at least one of them")
    for stream in ("stdin", "stdout", "stderr"):
        if stream in job:
            _require_a_file(stream, os.path.join(job["cwd"], job[stream]))
    for name in ("inputs", "outputs"):
        if name in job:
            job[name] = tuple(_relative_to(job["cwd"], path, name) for path in job[name])
    is_wrapped = ("prefix" in job or "launcher" in job) and isinstance(job["command"], str)
    if is_wrapped and len(os.fsencode(job["command"])) > fields.MAX_WORD - _WRAPPER_BYTES:
        raise SpecError(
            "behind a prefix or a launcher a shell command has at most 127 KiB: put it in a script"
        )


def _require_a_file(stream: str, path: str) -> None:
    """On the node such a path would open, and be empty or lead nowhere."""
    if _OWN_STREAM.fullmatch(os.path.normpath(path)):
        instead = ", or set join_output" if stream == "stderr" else ""
        raise SpecError(
            f"{stream}: {path} belongs to this process, and a job cannot reach it: name a file{instead}"
        )


def _relative_to(cwd: str, path: str, field: str) -> str:
    relative = os.path.relpath(os.path.join(cwd, path), cwd)
    if relative.split("/")[0] in (".", ".."):
        raise SpecError(
            f"{field}: {path!r} is not inside the working folder {cwd}; move it or link to it there"
        )
    return relative
