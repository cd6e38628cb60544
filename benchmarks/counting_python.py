"""Stands in for a worker's Python, and counts what it asks of the spool. Its first argument is the log."""

import atexit
import json
import os
import resource
import runpy
import sys

log, *words = sys.argv[1:]
sys.argv = [word for word in words if not word.startswith("-")]
counts = {"claims": 0, "listings": 0}


def count(event, arguments):
    if event == "open" and arguments[2] & os.O_EXCL:
        counts["claims"] += 1
    elif event == "os.listdir" and not str(arguments[0]).startswith("/proc/"):
        counts["listings"] += 1


@atexit.register
def report():
    counts["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with open(log, "a") as file:
        print(json.dumps(counts), file=file)


sys.addaudithook(count)
runpy.run_path(sys.argv[0], run_name="__main__")
