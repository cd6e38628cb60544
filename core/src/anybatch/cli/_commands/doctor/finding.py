"""The result of one check, and how it is printed."""

import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import click

from anybatch.cli._exit_status import BAD_INPUT
from anybatch.cli._output.table import terminal_width
from anybatch.cli._output.text import echo, safe_text

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_JSON_FIELDS = ("check", "status", "detail", "fix", "facts")
_INDENT = len("fail  accounting  ")
_NARROWEST_DETAIL = 20


@dataclass(frozen=True)
class Finding:
    """`exit_status` counts only for a failure."""

    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    exit_status: int = BAD_INPUT

    def print_json(self) -> None:
        click.echo(json.dumps({name: getattr(self, name) for name in _JSON_FIELDS}))

    def print_text(self) -> None:
        mark = click.style(f"{self.status:4}", fg=_COLOURS[self.status], bold=self.status != "ok")
        texts = [safe_text(self.detail)]
        if self.fix:
            texts.append(safe_text(f"fix: {self.fix}"))
        if width := terminal_width():
            room = max(_NARROWEST_DETAIL, width - _INDENT)
            wrapper = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False)
            texts = [line for text in texts for line in wrapper.wrap(text)]
        echo([f"{mark}  {self.check:10}  " + f"\n{'':{_INDENT}}".join(texts)])
