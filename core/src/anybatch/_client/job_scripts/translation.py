"""Makes fields of a script's directives, for the backend that is to run it."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from anybatch._client.job_scripts import parents
from anybatch._client.job_scripts.dialects import Dialect
from anybatch._engine.cluster import Cluster
from anybatch._model import fields
from anybatch._model.directives import Directive, Script
from anybatch._model.units import format_duration, format_size
from anybatch.errors import SpecError

# A flag's field, and what else it replaces in a script.
_ALSO_REPLACES = {
    "cpus": ("cpus_per_rank",),
    "cpus_per_rank": ("cpus",),
    "stderr": ("join_output",),
    "join_output": ("stderr",),
}
_GROWN = {"memory", "time"}
_MOST_REFUSALS = 20


@dataclass
class Translation:
    """What a script asks of one backend, less what flags have replaced.

    Attributes:
        fields: Checked. The streams are still templates.
        native: Words for that backend.
        implied: The fields that those words amount to.
        most: By field, what they may come to beyond that. `None` is no bound.
        lines: By field, the number of the last line that asks for it.
        passed_on: Each of those words, with the number of its line.
        report: What each line became.
        ignored: The lines that the script's own scheduler would not read, and why.
    """

    fields: dict[str, Any] = field(default_factory=dict)
    native: list[str] = field(default_factory=list)
    implied: dict[str, Any] = field(default_factory=dict)
    most: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    passed_on: list[tuple[str, int]] = field(default_factory=list)
    report: list[tuple[int, str, str]] = field(default_factory=list)
    ignored: dict[int, str] = field(default_factory=dict)


class Translator:
    """For one script and one set of flags."""

    def __init__(self, cluster: Cluster, script: Script, dialect: Dialect) -> None:
        self._cluster = cluster
        self._script = script
        self._dialect = dialect
        self._is_own = dialect.backend == cluster.name
        flags = script.overrides
        self._replaced = {*flags, *(other for name in flags for other in _ALSO_REPLACES.get(name, ()))}
        self._replaced -= {name for name, field in fields.FIELDS.items() if field.additive}
        if flags.get("join_output") is False and "stderr" not in flags:
            self._replaced.remove("stderr")
        self._grows = flags.get("grow", cluster.config.defaults.get("grow", 1)) > 1
        self._result = Translation()
        self._refused: list[tuple[int, str]] = []

    def translate(self) -> Translation:
        """Raises one `SpecError` with all the lines that cannot be honoured."""
        reading, result = self._dialect.reading, self._result
        self._set(result.fields, reading.defaults)
        for directive in reading.directives:
            try:
                result.report.append((directive.line, directive.text, self._follow(directive)))
            except SpecError as error:
                self._refused.append((directive.line, f"{directive.text:.80}: {error}"))
        if not self._is_own:
            self._refuse_absent_variables()
        if self._refused:
            raise self._refusal()
        for marker, line in self._dialect.passed_over.items():
            result.report.append((line, f"{marker} ...", "not read: it is for another scheduler"))
        return result

    def _follow(self, directive: Directive) -> str:
        """Returns what it became."""
        result = self._result
        if directive.ignored:
            result.ignored.setdefault(directive.line, directive.ignored)
            return f"not read: {directive.ignored}"
        elsewhere = directive.elsewhere
        named = {*directive.fields, *(elsewhere or ())}
        is_replaced = not named.isdisjoint(self._replaced)
        wanted, words = dict(directive.fields), []
        if self._is_own and not is_replaced and not (self._grows and _sets_any(elsewhere, _GROWN)):
            words = list(directive.native)
            self._set(result.implied, elsewhere or {})
            result.most.update(directive.most)
        elif elsewhere is not None:
            wanted.update(elsewhere)
        elif not is_replaced and (directive.native or directive.advice):
            advice = directive.advice or f"ask {self._cluster.name} for the like with --native"
            raise SpecError(f"it cannot be translated for {self._cluster.name}: {advice}")

        taken = self._set(result.fields, wanted)
        self._require_offered(taken)
        waited_for = self._wait_for(directive, words)
        result.native += words
        result.passed_on += [(word, directive.line) for word in words]
        result.lines.update(dict.fromkeys({*named, *directive.most} - self._replaced, directive.line))
        became = [*(_shown(name, value) for name, value in taken.items()), *waited_for]
        if words:
            became.append(f"passed on as {shlex.join(words)}")
        if is_replaced:
            return ", ".join(
                [*became, "the rest is replaced by a flag"] if became else ["replaced by a flag"]
            )
        return ", ".join(filter(None, [*became, directive.note])) or "nothing is needed"

    def _set(self, job: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns those that no flag replaces."""
        given = {name: value for name, value in given.items() if name not in self._replaced}
        checked = fields.normalise(given)
        for name in given.keys() - {"env", "setup"}:
            job.pop(name, None)
        if "stderr" in checked:
            job.pop("join_output", None)
        if checked.get("join_output"):
            job.pop("stderr", None)
        job.update(fields.layer(job, checked))
        return checked

    def _require_offered(self, taken: Mapping[str, Any]) -> None:
        if not self._cluster.can_connect():
            return  # it is checked when it is sent
        offered = {*self._cluster.capabilities.resources, "ranks", "cpus_per_rank"}
        for name, value in taken.items():
            asks_for_it = value and (name, value) != ("nodes", 1)
            if asks_for_it and name in fields.RESOURCES and name not in offered:
                raise SpecError(f"the {self._cluster.name} backend cannot express {name}")

    def _wait_for(self, directive: Directive, words: list[str]) -> list[str]:
        """Adds its parents to the fields, or to these words."""
        if directive.after and not self._replaced.isdisjoint({"after", "after_any"}):
            return ["replaced by a flag"]
        shown = []
        for dependency in directive.after:
            kind = "after" if dependency.must_succeed else "after_any"
            if (ids := parents.ids(self._cluster, dependency)) is None:
                if not (self._is_own and dependency.native):
                    raise SpecError(
                        f"{dependency.target:.60} is none of anybatch's jobs: name one with --after"
                    )
                words += dependency.native
            elif ids:
                self._result.fields[kind] = (*self._result.fields.get(kind, ()), *ids)
                shown.append(f"{kind} {' '.join(ids):.60}")
            elif self._is_own and dependency.native and not parents.was_ours(self._cluster, dependency):
                words += dependency.native  # a job that was submitted without anybatch may have that name
            else:
                shown.append(f"no open job is named {dependency.target:.60}")
        return shown

    def _refuse_absent_variables(self) -> None:
        """Empty, such a variable would turn `rm -r /scratch/$ID` into another command."""
        text, given = self._script.text, self._script.overrides.get("env", {})
        for name, advice in self._dialect.reading.absent_elsewhere.items():
            if name in given or re.search(rf"\b{re.escape(name)}=", text):
                continue
            use = re.compile(rf"\$(?:{re.escape(name)}\b|\{{{re.escape(name)}(?!\w|:?[-=+]))")
            for number, line in enumerate(text.split("\n"), 1):
                if name in line and not line.lstrip().startswith("#") and use.search(line):
                    self._refused.append((number, f"${name} is not set on {self._cluster.name}: {advice}"))

    def _refusal(self) -> SpecError:
        refused = sorted(self._refused)
        lines = [f"line {number}: {why}" for number, why in refused[:_MOST_REFUSALS]]
        numbers = sorted({*self._script.overrides.get("skip_lines", ()), *(number for number, _ in refused)})
        skip = ",".join(map(str, numbers[: 2 * _MOST_REFUSALS]))
        return SpecError("\n".join([*lines, f"To submit it regardless, add --skip-lines {skip}"]))


def _sets_any(given: Mapping[str, Any] | None, names: set[str]) -> bool:
    return any((given or {}).get(name) for name in names)


def _shown(name: str, value: Any) -> str:
    if isinstance(value, timedelta):
        value = format_duration(value)
    elif name in ("memory", "disk"):
        value = format_size(value)
    elif isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, tuple | dict):  # of `env`, only the names
        value = ",".join(map(str, value))
    return f"{name} {value}"
