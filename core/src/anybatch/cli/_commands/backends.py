"""`anybatch backends`."""

import json
from dataclasses import asdict

import click

from anybatch._client import installation
from anybatch._client.installation import InstalledBackend
from anybatch.cli import _options
from anybatch.cli._output.columns import pad
from anybatch.cli._output.text import echo, safe_text, warn


def _status(backend: InstalledBackend) -> str:
    if backend.error:
        return f"broken: {backend.error}"
    if backend.detected:
        return "detected"
    return "ready" if backend.is_fallback else "not detected"


def _print_table(installed: list[InstalledBackend]) -> None:
    rows = [["BACKEND", "DISTRIBUTION", "STATUS"]]
    for backend in installed:
        plugin = backend.plugin
        name = f"{plugin.name} *" if backend.is_default else plugin.name
        rows.append(
            [safe_text(cell) for cell in (name, f"{plugin.distribution} {plugin.version}", _status(backend))]
        )
    header, *lines = ("  ".join(row).rstrip() for row in pad(rows))
    echo([click.style(header, bold=True), *lines])


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per backend and line.")
@_options.choice_options
def backends(as_json: bool) -> None:
    """List the installed backends.

    A star marks the one that jobs go to. `detected` means that its scheduler's commands are here.
    """
    found = installation.backends(
        _options.typed_backend(), _options.typed_profile(), _options.given_settings()
    )
    if as_json:
        for backend in found.installed:
            facts = {"detected": backend.detected, "default": backend.is_default, "error": backend.error}
            click.echo(json.dumps(asdict(backend.plugin) | facts))
    elif found.installed:
        _print_table(found.installed)
    if found.problem:
        warn(found.problem)
