"""`anybatch completion`."""

import click
from click.shell_completion import get_completion_class

_START_ZSH_COMPLETION = "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }"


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
    source = kind(ctx.find_root().command, {}, "anybatch", "_ANYBATCH_COMPLETE").source()
    if shell == "zsh":  # the first line has to stay first, for a file on fpath
        source = source.replace("\n", f"\n{_START_ZSH_COMPLETION}\n", 1)
    click.echo(source)
