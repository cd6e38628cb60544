"""Starts a command on every rank. Only a job with a `launcher` gets this code, in its command's own shell."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch._model import launchers, ranks
from anybatch._model.values import Capabilities
from anybatch._spool import bash


@dataclass(kw_only=True)
class LaunchInputs:
    """launch.sh declares the same names, and says what each means."""

    kind: str
    own_kind: str | None
    ranks: int
    nodes: int | None
    ranks_per_node: int | None
    cpus_per_rank: int
    gpus_by_rank: bool
    slots_command: str | None
    template: str
    rank_code: str


def shell_code(fields: Mapping[str, Any], words: Sequence[str], capabilities: Capabilities) -> str:
    """Bash that runs these words on each of the job's ranks. It needs the job's claim in `_ab_claim`."""
    launcher = fields["launcher"]
    is_template = not isinstance(launcher, str)
    is_laid_out = "ranks" not in fields
    inputs = LaunchInputs(
        kind="template" if is_template else launcher,
        own_kind=capabilities.launcher,
        ranks=ranks.count(fields),
        nodes=fields.get("nodes", 1) if is_laid_out else None,
        ranks_per_node=fields.get("ranks_per_node", 1) if is_laid_out else None,
        cpus_per_rank=ranks.cpus_of_each(fields),
        gpus_by_rank="gpus" in fields and not is_laid_out,
        slots_command=capabilities.slots_command,
        template=" ".join(map(_template_word, launcher)) if is_template else "",
        rank_code=f"_ab_rank=${{1-}}\nset -- {shlex.join(words)}\n{bash.load('../ranks/rank.sh')}",
    )
    code = "".join(map(bash.load, ["processes.sh", "../ranks/watch.sh", "../ranks/launch.sh"]))
    # A function, since bash prints the whole text of a subshell that is killed. `set -a` would export it.
    return f"set +a\n_ab_launch() {{\n{bash.assignments(inputs)}\n{code}}}\n(_ab_launch)"


def _template_word(word: str) -> str:
    """The word as bash, in which only the placeholders are expanded."""
    pieces = launchers.PLACEHOLDER.split(word)  # text and names, in turn
    return "".join(f'"${{_ab_{piece}}}"' if at % 2 else shlex.quote(piece) for at, piece in enumerate(pieces))
