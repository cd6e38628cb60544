"""The lines that PBS needs at the top of a batch's script."""

import os
import re
from pathlib import Path

from anybatch import Batch, Handle
from anybatch_pbs import ids

# The core's script exits below 64, so this code is ours alone.
NO_SPOOL = 73

# qsig signals every process of a job. That includes the login shell above the script, which dies of
# USR1 and takes the job with it. So these go by a file, and qsig only rings with a signal that does
# nothing by default. An idle listener then sends the real one to the script alone.
RELAYED = frozenset({"HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "XCPU"})
BELL = "WINCH"

# The log does not use `qsub -o`. That takes only some characters, Torque expands it as a shell would,
# and the file is copied by scp to the submit host, which a node often cannot reach.
# The command substitution returns once the listener has set its trap.
_PRELUDE = f"""\
exec >>"$_pbs_folder/log" 2>&1 || exit {NO_SPOOL}
: "$({{
    file=$_pbs_folder/signal.${{PBS_JOBID%%[.@]*}}
    trap 'read -r name <"$file" && : >"$file" && kill -s "$name" $$' {BELL}
    exec >/dev/null 2>&1
    while kill -0 $$; do sleep 60 & wait; done
}} &)"
"""


def text(batch: Batch) -> str:
    """The script, with its own output sent to the batch's log, and a listener for signals."""
    first, _, rest = batch.script.partition("\n")
    return f"{first}\n_pbs_folder={_quote(batch.folder)}\n{_PRELUDE}{rest}"


def signal_file(handle: Handle) -> Path:
    """Where this job's listener looks for a signal's name."""
    return handle.folder / f"signal.{ids.key(handle.id)}"


def _quote(path: Path) -> str:
    """One word for bash, in ASCII."""
    name = os.fsencode(path).decode("latin-1")
    return "$'" + re.sub(r"[^A-Za-z0-9/._-]", lambda match: f"\\x{ord(match[0]):02x}", name) + "'"
