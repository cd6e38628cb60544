"""What lies beneath a job's own fields: the scheduler's variables, and beneath those `[defaults]`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from anybatch._engine.cluster import Cluster
from anybatch._model import fields, ranks
from anybatch._model.values import Request, Resources
from anybatch.errors import SpecError


class _Origin(NamedTuple):
    value: Any
    where: str


@dataclass(frozen=True, slots=True)
class _Base:
    """The defaults of the jobs that ask for the same.

    Attributes:
        values: By field.
        origin_of: Where each of them is set.
        variables: Those of the scheduler's that count, each as `NAME=value`.
        native: If they change it, the job's whole `native` value for this backend.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    origin_of: Mapping[str, _Origin] = field(default_factory=dict)
    variables: Sequence[str] = ()
    native: Any = None


class Layered(NamedTuple):
    """A job's fields with its defaults, and where those came from."""

    fields: dict[str, Any]
    base: _Base = _Base()

    @property
    def variables(self) -> Sequence[str]:
        """The scheduler's variables that shaped the job, each as `NAME=value`."""
        return self.base.variables

    def origins(self, job: Mapping[str, Any], names: Iterable[str]) -> str:
        """The end of a message about fields that the user may never have typed."""
        origin_of = self.base.origin_of
        defaulted = (name for name in names if name in origin_of and origin_of[name].value == job[name])
        return "".join(f". {name} is set {origin_of[name].where}" for name in defaulted)


class DefaultLayers:
    """The defaults of one call. The backend is asked once for each distinct request."""

    def __init__(self, cluster: Cluster, environment: Mapping[str, str] | None = None) -> None:
        config = cluster.config
        self._backend = cluster.backend
        self._environment = dict(os.environ if environment is None else environment)
        origin_of = {
            name: _Origin(value, f"under [defaults] in {config.sources['defaults', name]}")
            for name, value in config.defaults.items()
            if name in fields.RESOURCES
        }
        self._configured = _Base(config.defaults, origin_of)
        self._bases: dict[tuple[Any, ...], _Base] = {}

    def under(self, own: Mapping[str, Any]) -> Layered:
        """Put the defaults beneath a job's own fields."""
        base = self._base(own) if "defaults" in self._backend.hooks else self._configured
        job = fields.layer(ranks.without_displaced(base.values, own), own)
        if base.native is not None:
            job["native"] = {**job.get("native", {}), self._backend.name: base.native}
        return Layered(job, base)

    def _base(self, own: Mapping[str, Any]) -> _Base:
        key = (*map(own.get, fields.RESOURCES), repr(own.get("native")))
        if key not in self._bases:
            self._bases[key] = self._new_base(self._request(own))
        return self._bases[key]

    def _new_base(self, own: Request) -> _Base:
        configured = self._request(self._configured.values)
        if own.native is not None and fields.add(configured.native, own.native) is own.native:
            configured = Request(configured.resources)  # only lists and tables add up
        answer = self._backend.defaults(self._environment, own, configured)

        values, origin_of = dict(self._configured.values), dict(self._configured.origin_of)
        settings = []
        for variable, given in answer.variables.items():
            setting = f"{variable}={self._environment.get(variable, '')}"
            settings.append(setting)
            for name in given:
                values.pop(name, None)
            try:
                checked = fields.normalise(given)
            except SpecError as error:
                raise SpecError(f"{error}. It is set by {setting} in the environment") from None
            values |= checked
            for name, value in checked.items():
                origin_of[name] = _Origin(value, f"by {setting} in the environment")
        native = fields.CHECKS["native"]({self._backend.name: answer.native}, "native")[self._backend.name]
        return _Base(values, origin_of, settings, native)

    def _request(self, job: Mapping[str, Any]) -> Request:
        resources = Resources(**{name: job[name] for name in fields.RESOURCES if name in job})
        return Request(resources, job.get("native", {}).get(self._backend.name))
