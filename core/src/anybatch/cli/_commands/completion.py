"""`anybatch completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that sets up Tab completion.

    \b
      eval "$(anybatch completion bash)"     # in ~/.bashrc; likewise for zsh
      anybatch completion fish | source
    """
    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(ctx.find_root().command, {}, "anybatch", "_ANYBATCH_COMPLETE").source())
