"""Commands from other distributions. One that is broken harms no other."""

import click

from anybatch._client.installation import CommandPlugin
from anybatch.cli._commands import NAMES
from anybatch.errors import ConfigError


def load(plugin: CommandPlugin) -> click.Command:
    """The plugin's command, or a `ConfigError`."""
    if plugin.name in NAMES:
        raise plugin.broken("a built-in command has that name")
    command = plugin.load()
    if not isinstance(command, click.Command):
        raise plugin.broken(f"{plugin.target} is not a click command")
    return command


def load_or_stand_in(plugin: CommandPlugin) -> click.Command:
    """The plugin's command, or one that is listed in `--help` and says what is wrong when it is run."""
    try:
        return load(plugin)
    except ConfigError as error:
        return _stand_in(plugin.name, error)


def _stand_in(name: str, error: ConfigError) -> click.Command:
    def fail(**_: object) -> None:
        raise error

    return click.Command(
        name,
        callback=fail,
        params=[click.Argument(["words"], nargs=-1)],
        short_help="(cannot be loaded: run it to see why)",
        add_help_option=False,
        context_settings={"ignore_unknown_options": True},
    )
