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
from anybatch_farm._input.tables.doubtful import Answer
from anybatch_farm._input.tables.table import TableOptions

_ANSWER = click.Choice(["skip", "run"])
_OPTIONS = [
    click.argument("file", required=False, type=click.Path()),
    click.option("-i", "--input", type=click.Path(), help="The same as FILE. The default is stdin."),
    click.option(
        "--cmd", metavar="COMMAND", help="Run this for each row, with its {column}s, or each name, with {}."
    ),
    click.option("--steps", type=click.Path(), help="A TOML file of steps for each row of a sheet."),
    click.option(
        "--grid", metavar="NAME=VALUES", multiple=True, help="Run each combination: lr=0.1,0.01 or seed=1..5."
    ),
    click.option(
        "--key", metavar="COLUMN,...", help="The columns that name a row, as S17 does in align.S17."
    ),
    click.option("--section", metavar="NAME", help="The [section] of the sheet that has the rows."),
    click.option("--worksheet", metavar="NAME", help="The worksheet of the workbook that has the rows."),
    click.option("--comments", type=_ANSWER, help="What to do with rows that look like comments."),
    click.option("--totals", type=_ANSWER, help="What to do with rows that look like totals."),
    click.option("--hidden-rows", type=_ANSWER, help="What to do with a workbook's hidden rows."),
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
    grid: tuple[str, ...]
    key: str | None
    section: str | None
    worksheet: str | None
    comments: Answer
    totals: Answer
    hidden_rows: Answer
    encoding: str | None
    limit: int | None

    def __post_init__(self) -> None:
        if self.file is not None and self.input is not None:
            raise click.UsageError("give the jobs as FILE or with -i, not both")
        if self.cmd is not None and self.steps is not None:
            raise click.UsageError("--cmd and --steps do not go together: leave one out")
        for option in fields(TableOptions):
            if getattr(self, option.name) and not self.is_sheet:
                raise click.UsageError(f"--{option.name.replace('_', '-')} goes with --cmd or --steps")

    @property
    def path(self) -> str | None:
        """The file as it was typed. A grid needs none."""
        default = None if self.grid else STDIN
        return next((path for path in (self.file, self.input) if path is not None), default)

    @property
    def real_path(self) -> str | None:
        """What `--resume` knows the file by. A pipe has none, and nor has a grid alone."""
        return None if self.path is None else regular_file(self.path)

    @property
    def is_sheet(self) -> bool:
        return self.cmd is not None or self.steps is not None

    def load(self, defaults: Mapping[str, Any]) -> Graph:
        """Read the jobs."""
        if self.path == STDIN and sys.stdin and sys.stdin.isatty():
            Log(sys.stderr).say("anybatch: reading jobs from the terminal; Ctrl-D ends them")
        options = TableOptions(**{option.name: getattr(self, option.name) for option in fields(TableOptions)})
        return load(
            self.path,
            defaults,
            cmd=self.cmd,
            steps=self.steps,
            limit=self.limit,
            encoding=self.encoding,
            options=options,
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
