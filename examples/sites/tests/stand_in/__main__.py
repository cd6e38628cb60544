"""`python -m stand_in FOLDER COMMAND ARGUMENT…` is one of the scheduler's commands."""

import sys

from . import lsf, pbs
from .cluster import Cluster, Refused

folder, command, *words = sys.argv[1:]
cluster = Cluster(folder)
for stream in (sys.stdout, sys.stderr):
    print(cluster.settings.get("banner", ""), end="", file=stream, flush=True)
try:
    if failure := cluster.settings.get("failures", {}).get(command):
        raise Refused(*failure)
    sys.exit((lsf.COMMANDS | pbs.COMMANDS)[command](cluster, words))
except Refused as refusal:
    print(refusal.text, file=sys.stderr)
    sys.exit(refusal.code)
