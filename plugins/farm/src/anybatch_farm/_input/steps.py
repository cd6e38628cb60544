"""Parses the TOML file of `--steps`."""

import graphlib
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from anybatch import JobSpec, SpecError
from anybatch_farm._input import fields, placeholders
from anybatch_farm._input.fields import DEPENDENCY_KEYS

_EXAMPLE = 'write a step as [align] with cmd = "align {sample}" below it'
_KEYS = (*fields.FIELD_OF_KEY, "once", "once_per", "repeat_flags")
_SUGGESTION_SIMILARITY = 0.6  # difflib's default


@dataclass(slots=True)
class Step:
    """One command for each row, for each value of a column, or for the whole sheet.

    Attributes:
        name: Its table's name. The step that `--cmd` gives has none.
        fields: Its jobs' fields, with their placeholders still in them.
        where: How a message names it.
        once: It makes one job for the whole sheet.
        once_per: It makes one job for each value of these columns.
        repeat_flags: The flags that stand again before each row's word, in a job of many rows.
        parents: The steps that it waits for: True if one must succeed, False if it only has to end.
    """

    name: str | None
    fields: dict[str, Any]
    where: str
    once: bool = False
    once_per: tuple[str, ...] = ()
    repeat_flags: tuple[str, ...] = ()
    parents: dict[str, bool] = field(default_factory=dict)

    @property
    def is_per_row(self) -> bool:
        return not (self.once or self.once_per)


def parse(text: str, path: str) -> list[Step]:
    """Return the steps of a TOML file, parents first."""
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SpecError(f"{path}: {error}{_quote_line(text, error)}") from None
    if not tables:
        raise SpecError(f"{path} has no steps: {_EXAMPLE}")
    steps = {}
    for name, table in tables.items():
        where = _locate(name, text, path)
        try:
            steps[name] = _step(name, table, where, tables.keys())
        except SpecError as error:
            raise SpecError(f"{where}: {error}") from None
    _make_final_steps_wait(steps, tables)
    return _parents_first(steps)


def _quote_line(text: str, error: Exception) -> str:
    """Show the line that tomllib names, with its invisible characters spelt out."""
    named = re.search(r"at line (\d+)", str(error))
    if named is None:
        return ""
    line = text.split("\n")[int(named[1]) - 1]
    return f" in {line!r:.80}: {_EXAMPLE}"


def _locate(name: str, text: str, path: str) -> str:
    """Name a step with its line. tomllib keeps no line numbers, so this looks for the table's header."""
    header = re.search(rf"""(?m)^[ \t]*\[ *["']?{re.escape(name)}["']? *\]""", text)
    if header is None:
        return f"{path}: step {name}"
    line = text.count("\n", 0, header.start()) + 1
    return f"{path}, line {line}: step {name}"


def _step(name: str, table: Any, where: str, step_names: Collection[str]) -> Step:
    if not isinstance(table, dict):
        raise SpecError(f"this is no table: {_EXAMPLE}")
    for key in table:
        if key not in _KEYS:
            raise _unknown_key(key)
    if "cmd" not in table and "command" not in table:
        raise SpecError(f"there is no cmd: {_EXAMPLE}")
    once = table.get("once", False)
    if not isinstance(once, bool):
        raise SpecError(f"once must be true or false, not {once!r:.60}; for a column, write once_per")
    once_per = tuple(re.sub(r"^\{(.+)\}$", r"\1", each) for each in _texts(table, "once_per", '"patient"'))
    if once and once_per:
        raise SpecError("once and once_per do not go together: leave one out")
    repeat_flags = _texts(table, "repeat_flags", '"-I"')
    if repeat_flags and not (once or once_per):
        raise SpecError("repeat_flags goes with once or once_per")

    step = Step(name, {"name": name, **fields.job_fields(table)}, where, once, once_per, repeat_flags)
    for key in ("after_any", "after"):  # `after` is last, so it wins for a step that is in both
        for parent in fields.parent_names(step.fields.pop(key, None)):
            if parent not in step_names:
                raise SpecError(f"{key} names {parent!r}, and the steps are {', '.join(step_names)}")
            step.parents[parent] = key == "after"

    # Check now what is the same for every row: that gives one message, and not one for each row.
    fixed = {key: value for key, value in step.fields.items() if not placeholders.possible_names(value)}
    JobSpec(**{"command": None, **fixed})
    return step


def _texts(table: Mapping[str, Any], key: str, example: str) -> tuple[str, ...]:
    if key not in table:
        return ()
    value = table[key]
    texts = value if isinstance(value, list) else [value]
    if not texts or not all(text and isinstance(text, str) for text in texts):
        raise SpecError(f"{key} takes text or a list of texts, such as {example}, not {value!r:.60}")
    return tuple(texts)


def _unknown_key(key: str) -> SpecError:
    if near := fields.nearest_key(key, _KEYS, similarity=_SUGGESTION_SIMILARITY):
        return SpecError(f"unknown key {key!r}; did you mean {near!r}?")
    return SpecError(f"unknown key {key!r}; choose from {', '.join(sorted(_KEYS))}")


def _make_final_steps_wait(steps: Mapping[str, Step], tables: Mapping[str, Any]) -> None:
    """Make a step that says nothing of parents wait for all finer steps, unless one of those waits for it.

    Rows are finer than `once_per`, and both are finer than `once`.
    """
    per_row = [name for name, step in steps.items() if step.is_per_row]
    per_value = [name for name, step in steps.items() if step.once_per]
    once = [name for name, step in steps.items() if step.once]
    for coarser, finer in ((per_value, per_row), (once, per_row + per_value)):
        finer_and_ancestors = set(finer)
        for step in reversed(_parents_first(steps)):
            if step.name in finer_and_ancestors:
                finer_and_ancestors.update(step.parents)
        for name in coarser:
            names_its_parents = any(key in tables[name] for key in DEPENDENCY_KEYS)
            if name not in finer_and_ancestors and not names_its_parents:
                steps[name].parents = dict.fromkeys(finer, True)


def _parents_first(steps: Mapping[str, Step]) -> list[Step]:
    sorter = graphlib.TopologicalSorter({name: step.parents for name, step in steps.items()})
    try:
        return [steps[name] for name in sorter.static_order()]
    except graphlib.CycleError as error:
        cycle = list(reversed(error.args[1]))  # graphlib lists each parent before its child
        raise SpecError(f"{steps[cycle[0]].where}: it waits for itself: {' after '.join(cycle)}") from None
