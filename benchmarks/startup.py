import os
import sys
from pathlib import Path

from anybatch import Client, JobSpec
from benchmarks.tools import in_turn, run, succeed


def startup():
    # Both run from bytecode, as installed packages do. The median leaves out the run that compiles it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = os.path.abspath("bytecode")
    client = Client("local")
    succeed(client, [client.submit(JobSpec(["true"])) for _ in range(10)])
    ours, psij, status = in_turn(
        21,
        ours=lambda: run(sys.executable, "-c", "import anybatch"),
        psij=lambda: run(sys.executable, "-c", "import psij"),
        status=lambda: run(Path(sys.executable).with_name("anybatch"), "status"),
    )
    yield "`import anybatch`", f"{ours:.3f} s, {ours / psij:.2f}× `import psij`", "at most 1×", ours <= psij
    yield (
        "`anybatch status`, 10 jobs",
        f"{status:.3f} s, {status / psij:.2f}× `import psij`",
        "at most 2×",
        status <= 2 * psij,
    )
