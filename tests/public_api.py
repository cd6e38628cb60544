"""Lists what users' programs may rely on, which is what the manual shows.

`python -m tests.public_api` adds new lines to public_api.txt. It never takes one away.

- Every name in a public package's `__all__`, as docs/api.md says.
- For a name that has a `::: name` entry in the manual: a function's parameters, and a class's bases,
  fields and documented members. A function that an example imports counts too.
- A constructor, if its class has an `Args:` section or the manual calls it.
- The hooks, the configuration keys that the manual names, each flag of `--help`, and the JSON fields.
"""

import ast
import dataclasses
import enum
import importlib
import inspect
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from importlib.metadata import entry_points
from pathlib import Path

import click

from anybatch import JobSpec, hookspecs
from anybatch._config.schema import PROFILE_SCHEMA
from anybatch.cli._main import anybatch as cli

ROOT = Path(__file__).parents[1]
LIST = Path(__file__).with_suffix(".txt")
PLUGINS = sorted(path.name for path in ROOT.glob("plugins/*/src/anybatch_*"))
MANUAL = "\n".join(page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))])


def in_manual(pattern):
    return re.search(pattern, MANUAL, re.MULTILINE) is not None


# Python names


def parameter_lines(name, function):
    """A line for each parameter, so that a new optional one adds a line and changes none."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    yield f"{name}() requires {', '.join(required) or 'nothing'}"
    for position, p in enumerate(parameters):
        if p.name.startswith("_"):
            continue
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = f" = {p.default!r}" if isinstance(p.default, int | float | str | None) else ""
        place = f" at {position}" if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) else ""
        yield f"{name}({stars}{p.name}{default}){place}"


def docstring_section(cls, title):
    """The names that a section such as `Attributes:` lists."""
    section = re.search(rf"^{title}:\n((?: .*\n?)+)", inspect.cleandoc(cls.__doc__ or ""), re.MULTILINE)
    return re.findall(r"^    (\w+)(?: \(.*?\))?:", section[1], re.MULTILINE) if section else []


def is_docstring(statement):
    return isinstance(statement, ast.Expr) and isinstance(getattr(statement.value, "value", None), str)


def documented_members(cls):
    """What gets a heading in the manual: methods with a docstring, and attributes that one follows."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    statements = list(definition.body)
    for method in definition.body:
        if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
            if ast.get_docstring(method):
                yield method.name
            if method.name == "__init__":
                statements += [method, *method.body]
    for statement, following in itertools.pairwise(statements):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and is_docstring(following):
            target = statement.target if isinstance(statement, ast.AnnAssign) else statement.targets[0]
            yield ast.unparse(target).removeprefix("self.")


def is_filtered_out(name, member):
    """Whether the `filters` of the class's entry keep this member out of the manual."""
    entry = re.search(rf"^::: {name}\n +options:\n +filters: (.*)", MANUAL, re.MULTILINE)
    filters = json.loads(entry[1]) if entry else ["!^_"]
    return any(re.search(rule.removeprefix("!"), member) for rule in filters)


def class_lines(name, cls):
    for base in cls.__mro__[1:]:
        if base.__module__ in ("builtins", "anybatch.errors") and base not in (BaseException, object):
            yield f"{name} is a {base.__name__}"
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in cls)
    elif "__init__" in vars(cls) and (docstring_section(cls, "Args") or in_manual(rf"\b{cls.__name__}\(")):
        yield from parameter_lines(name, cls.__init__)

    members = {*docstring_section(cls, "Attributes"), *documented_members(cls)}
    if dataclasses.is_dataclass(cls):
        members.update(field.name for field in dataclasses.fields(cls))
    for member in members:
        if is_filtered_out(name, member):
            continue
        yield f"{name}.{member}"
        if inspect.isfunction(method := getattr(cls, member, None)):
            yield from parameter_lines(f"{name}.{member}", method)


def python_lines():
    for package in ["anybatch", "anybatch.testing", "anybatch.cli", *PLUGINS]:
        module = importlib.import_module(package)
        for short_name in module.__all__:
            name, value = f"{package}.{short_name}", getattr(module, short_name)
            yield name
            has_entry = in_manual(rf"^::: {name}$")
            is_imported = in_manual(rf"^from {package} import .*\b{short_name}\b")
            if inspect.isclass(value) and has_entry:
                yield from class_lines(name, value)
            elif inspect.isfunction(inspect.unwrap(value)) and (has_entry or is_imported):
                yield from parameter_lines(name, value)


def hook_lines():
    """A backend names only the arguments that it uses, so none is required."""
    for name, hook in vars(hookspecs).items():
        if hasattr(hook, "anybatch_spec"):
            yield f"hook {name}"
            yield from (line for line in parameter_lines(f"hook {name}", hook) if " requires " not in line)


# Configuration and the command line


def schema_keys(schema, prefix=""):
    for key, rule in schema.items():
        if isinstance(rule, dict):
            yield from schema_keys(rule, f"{prefix}{key}.")
        else:
            yield prefix + key


def backend_keys():
    """A backend's options are its constructor's keywords, apart from what the core itself passes."""
    for point in entry_points(group="anybatch.backends"):
        if point.module.split(".")[0] in PLUGINS:
            _shell, *options = inspect.signature(point.load()).parameters
            yield from (f"backends.{point.name}.{option}" for option in options if option != "state_dir")


def config_lines():
    for key in ["profile", *schema_keys(PROFILE_SCHEMA), *backend_keys()]:
        last_part = key.rpartition(".")[2]
        if in_manual(rf"`{re.escape(last_part)}\b"):
            yield f"config {key}"


def command_lines():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        yield f"command {name}"
        for parameter in cli.get_command(context, name).params:
            if isinstance(parameter, click.Option) and not parameter.hidden:
                yield from (f"command {name} {flag}" for flag in parameter.opts + parameter.secondary_opts)


def json_lines():
    """The fields in what `--json` really prints. Of nested objects, only a job's `usage` is promised."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ANYBATCH_")}
        environment |= {"ANYBATCH_BACKEND": "local", "ANYBATCH_STATE_DIR": folder, "XDG_CONFIG_HOME": folder}

        def first_object(command, *words):
            argv = [sys.executable, "-m", "anybatch", command, "--json", *words]
            done = subprocess.run(argv, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.stdout, done.stderr
            return json.loads(done.stdout.splitlines()[0])

        job = first_object("run", "--", "true")
        yield from (f"json job {key}" for key in job)
        yield from (f"json job usage.{key}" for key in job["usage"])
        yield from (f"json backends {key}" for key in first_object("backends"))
        yield from (f"json doctor {key}" for key in first_object("doctor", "--no-job"))


def lines():
    yield from python_lines()
    yield from hook_lines()
    yield from (f"field {field.name}" for field in dataclasses.fields(JobSpec))
    yield from config_lines()
    yield from command_lines()
    yield from json_lines()


if __name__ == "__main__":
    released = LIST.read_text().splitlines() if LIST.exists() else []
    LIST.write_text("".join(f"{line}\n" for line in sorted({*released, *lines()})))
