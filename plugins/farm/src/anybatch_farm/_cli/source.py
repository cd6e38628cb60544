"""The options that say where the jobs come from, and how they are read."""

import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import click

from anybatch_farm._cli.progress import Log
from anybatch_farm._graph.graph import Graph
from anybatch_farm._input.load import STDIN, load, regular_file

_OPTIONS = [
    click.argument("file", required=False, type=click.Path()),
    click.option("-i", "--input", type=click.Path(), help="The same as FILE. The default is stdin."),
    click.option("--cmd", metavar="COMMAND", help="Run this for each row of a sheet, with its {column}s."),
    click.option("--steps", type=click.Path(), help="A TOML file of steps for each row of a sheet."),
    click.option("--encoding", metavar="NAME", help="The file's encoding, if not UTF-8, UTF-16 or UTF-32."),
    click.option(
        "--limit", metavar="N", type=click.IntRange(1, 1_000_000), help="Take only the first N rows or jobs."
    ),
]


@dataclass(frozen=True, kw_only=True)
class Source:
    """The values of those options."""

    file: str | None
    input: str | None
    cmd: str | None
    steps: str | None
    encoding: str | None
    limit: int | None

    def __post_init__(self) -> None:
        if self.file is not None and self.input is not None:
            raise click.UsageError("give the jobs as FILE or with -i, not both")
        if self.cmd is not None and self.steps is not None:
            raise click.UsageError("--cmd and --steps do not go together: leave one out")

    @property
    def path(self) -> str:
        """The file as it was typed."""
        return next((path for path in (self.file, self.input) if path is not None), STDIN)

    @property
    def real_path(self) -> str | None:
        """What `--resume` knows the file by. A pipe has none."""
        return regular_file(self.path)

    @property
    def is_sheet(self) -> bool:
        return self.cmd is not None or self.steps is not None

    def load(self, defaults: Mapping[str, Any]) -> Graph:
        """Read the jobs."""
        if self.path == STDIN and sys.stdin and sys.stdin.isatty():
            Log(sys.stderr).say("anybatch: reading jobs from the terminal; Ctrl-D ends them")
        return load(
            self.path, defaults, cmd=self.cmd, steps=self.steps, limit=self.limit, encoding=self.encoding
        )


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass the command their values as `source`."""

    @functools.wraps(command)
    def with_source(**given: Any) -> None:
        source = Source(**{field.name: given.pop(field.name) for field in fields(Source)})
        command(source=source, **given)

    for option in reversed(_OPTIONS):
        option(with_source)
    return with_source
