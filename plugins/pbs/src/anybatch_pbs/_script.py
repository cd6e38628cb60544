"""The lines that PBS needs at the top of a batch's script: they open its log, and relay signals."""

import os
import re
from pathlib import Path

from anybatch import Batch, Handle
from anybatch_pbs import _ids

# The core's script exits below 64, so this code is ours alone.
NO_SPOOL_EXIT_CODE = 73

# qsig signals every process of a job. That includes the login shell above the script, which dies of
# USR1 and takes the job with it. So the name of such a signal is written to a file, and qsig sends one
# that does nothing by default. That wakes an idle listener, which sends the real one to the script alone.
RELAYED_SIGNALS = frozenset({"HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "XCPU"})
WAKE_UP_SIGNAL = "WINCH"

# The log does not use `qsub -o`. That takes only some characters, Torque expands it as a shell would,
# and the file is copied by scp to the submit host, which a node often cannot reach.
#
# The listener runs in the background of a command substitution. That returns when the listener closes its
# output, so the script goes on only once the trap is set. `file` must agree with `signal_file` below.
_PRELUDE = f"""\
exec >>"$_pbs_folder/log" 2>&1 || exit {NO_SPOOL_EXIT_CODE}
: "$({{
    file=$_pbs_folder/signal.${{PBS_JOBID%%[.@]*}}
    trap 'read -r name <"$file" && : >"$file" && kill -s "$name" $$' {WAKE_UP_SIGNAL}
    exec >/dev/null 2>&1
    while kill -0 $$; do sleep 60 & wait; done
}} &)"
"""


def text(batch: Batch) -> str:
    """Return the batch's script, with our own lines after its `#!` line."""
    shebang, _, body = batch.script.partition("\n")
    return f"{shebang}\n_pbs_folder={_bash_quote(batch.folder)}\n{_PRELUDE}{body}"


def signal_file(handle: Handle) -> Path:
    """Return where this job's listener looks for a signal's name."""
    return handle.folder / f"signal.{_ids.without_server(handle.id)}"


def _bash_quote(path: Path) -> str:
    """Return the path as one word of ASCII for bash, with hexadecimal escapes."""
    escaped = ""
    for byte in os.fsencode(path):
        escaped += chr(byte) if re.match("[A-Za-z0-9/._-]", chr(byte)) else f"\\x{byte:02x}"
    return f"$'{escaped}'"
