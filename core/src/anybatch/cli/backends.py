"""`anybatch backends`."""

import json
from dataclasses import asdict

import click

from anybatch import _config as config
from anybatch._plugins import detection, discovery
from anybatch._plugins.backend import load_backend
from anybatch.cli import _options, _plugins, _tables
from anybatch.cli._text import safe_text, warn
from anybatch.errors import AnybatchError


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per backend and line.")
@_options.choice_options
def backends(as_json: bool) -> None:
    """List the installed backends.

    A star marks the one that jobs go to. `detected` means that its scheduler's commands are here.
    """
    settings = config.load(*_options.choice())
    answers = detection.probe(settings)
    default = problem = None
    try:
        default = settings.backend or detection.choose(answers)
        if default not in answers:
            load_backend(default, settings)
    except AnybatchError as error:
        problem = error
    rows = [("BACKEND", "DISTRIBUTION", "STATUS")]
    for plugin in _plugins.installed(discovery.BACKENDS):
        answer, chosen = answers.get(plugin.name), plugin.name == default
        broken = str(answer) if isinstance(answer, AnybatchError) else None
        if as_json:
            click.echo(
                json.dumps(asdict(plugin) | {"detected": answer is True, "default": chosen, "error": broken})
            )
        absent = "ready" if plugin.name == discovery.FALLBACK else "not detected"
        status = f"broken: {broken}" if broken else "detected" if answer else absent
        rows.append((plugin.name + " *" * chosen, f"{plugin.distribution} {plugin.version}", status))
    if not as_json and len(rows) > 1:
        header, *lines = (
            "  ".join(r).rstrip() for r in _tables.columns([[*map(safe_text, r)] for r in rows])
        )
        _tables.echo([click.style(header, bold=True), *lines])
    if problem:
        warn(problem)
