"""Lists what users' programs may rely on. `python -m tests.public_api` adds new lines to public_api.txt."""

import dataclasses
import enum
import importlib
import inspect
from importlib.metadata import entry_points
from pathlib import Path

import click

from anybatch import hookspecs
from anybatch._config.schema import PROFILE_SCHEMA
from anybatch._model import fields
from anybatch.cli._main import anybatch as cli

LIST = Path(__file__).with_suffix(".txt")
PLUGINS = sorted(path.name for path in Path(__file__).parents[1].glob("plugins/*/src/anybatch_*"))


def parameters(name, function):
    """A line for each, so that a new optional parameter adds a line and changes none."""
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name}() requires {', '.join(p.name for p in named if p.default is p.empty) or 'nothing'}"
    for position, p in enumerate(found):
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        place = f" at {position}" if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) else ""
        default = f" = {p.default!r}" if isinstance(p.default, int | float | str | None) else ""
        yield f"{name}({stars}{p.name}{default}){place}"


def members(name, value):
    yield name
    if inspect.isfunction(inspect.unwrap(value) if callable(value) else value):
        yield from parameters(name, value)
    if not inspect.isclass(value):
        return
    yield from (
        f"{name} is a {base.__name__}"
        for base in value.__mro__[1:-1]
        if base.__module__ in ("builtins", "anybatch.errors")
    )
    if issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in value)
    elif "__init__" in vars(value):
        yield from parameters(name, value.__init__)
    if dataclasses.is_dataclass(value):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
    for member, inner in vars(value).items():
        if not member.startswith(("_", "test_")):
            inner = getattr(inner, "__func__", inner)
            yield from (
                members(f"{name}.{member}", inner) if inspect.isfunction(inner) else [f"{name}.{member}"]
            )


def keys(schema, at=""):
    for key, rule in schema.items():
        yield from keys(rule, f"{at}{key}.") if isinstance(rule, dict) else [f"config {at}{key}"]


def lines():
    for module in ["anybatch", "anybatch.testing", "anybatch.cli", *PLUGINS]:
        loaded = importlib.import_module(module)
        for name in loaded.__all__:
            yield from members(f"{module}.{name}", getattr(loaded, name))
    for name, hook in vars(hookspecs).items():
        if hasattr(hook, "anybatch_spec"):
            yield from (line for line in parameters(f"hook {name}", hook) if "requires" not in line)
    yield from (f"field {name}" for name in fields.CHECKS)
    yield from keys(PROFILE_SCHEMA)
    for point in entry_points(group="anybatch.backends"):
        if point.module.split(".")[0] in PLUGINS:
            yield from (
                f"config backends.{point.name}.{key}"
                for key in list(inspect.signature(point.load()).parameters)[1:]
            )
    context = click.Context(cli)
    for name in cli.list_commands(context):
        yield f"command {name}"
        for option in cli.get_command(context, name).params:
            yield from (
                f"command {name} {flag}"
                for flag in option.opts + option.secondary_opts
                if flag.startswith("-")
            )


if __name__ == "__main__":
    released = LIST.read_text().splitlines() if LIST.exists() else []
    LIST.write_text("".join(f"{line}\n" for line in sorted({*released, *lines()})))
