"""PBS Pro. Answers have the form of those that `plugins/pbs` recorded from OpenPBS.

The rules' sources are in the examples. The words for `-l select` are NCI's; those for `-P` are ours.
"""

import getopt
import json
import os
import re
import sys

from .cluster import Job, Refused

# Exit codes.
_ARRAY_TOO_LARGE = 3
_HOOK_REFUSED = 32
_UNKNOWN_JOB = 153
_OUT_OF_LIMITS = 188

# Substates.
_DELETED = 91
_FINISHED = 92


def qsub(cluster, words):
    given, _ = getopt.getopt(words, "fA:J:j:l:m:N:o:P:q:r:S:W:")
    flags = dict(given)
    granted = dict(value.split("=", 1) for flag, value in given if flag == "-l")
    if cluster.settings.get("job_wide"):
        if "select" in granted:
            advice = 'Please use "-l ncpus" and "-l mem" instead.'
            raise Refused(
                f'qsub: Error: The system doesn\'t support the use of "-l select". {advice}', _HOOK_REFUSED
            )
        if "-P" not in flags:
            raise Refused("qsub: Error: Name your project with -P, and try again.", _HOOK_REFUSED)
        granted["project"] = flags["-P"]
    if "walltime" in granted:
        hours, minutes, seconds = map(int, granted["walltime"].split(":"))
        seconds += 3600 * hours + 60 * minutes
        if not cluster.settings.get("shortest", 0) <= seconds <= cluster.settings.get("longest", seconds):
            raise Refused("qsub: Job violates queue and/or server resource limits", _OUT_OF_LIMITS)
    last = re.match(r"0-(\d+)", flags.get("-J", ""))
    indices = list(range(int(last[1]) + 1)) if last else [None]
    if len(indices) > cluster.settings.get("queue_max_array_size", 10_000):
        raise Refused("qsub: Array job exceeds server or queue size limit", _ARRAY_TOO_LARGE)
    parents = [int(number) for number in re.findall(r":(\d+)", flags.get("-W", ""))]
    job = Job(flags.get("-N", "STDIN"), indices, granted, parents)
    cluster.submit(job, sys.stdin.read(), "PBS_ARRAY_INDEX")
    print(_id(job))


def _id(job, index=""):
    return f"{job.number}.pbs01" if job.indices == [None] else f"{job.number}[{index}].pbs01"


def _number(word):
    return int(re.match(r"\d+", word)[0])


def _listed(cluster, job):
    """The attributes of a job, or of an array and its elements, by id."""
    listing = {_id(job): {"Job_Name": job.name, "job_state": "F" if cluster.ended(job) else "B"}}
    for index in job.indices:
        attributes = listing[_id(job, index)] = {"Job_Name": job.name, "job_state": "Q"}
        if cluster.started(job, index):
            attributes |= {"job_state": "R", "exec_host": "node1/0", "run_count": 1}
        if end := cluster.end(job, index):
            attributes |= {
                "job_state": "F",
                "substate": _DELETED if end["cause"] else _FINISHED,
                "Exit_status": end["code"],
            }
    return listing


def qstat(cluster, words):
    if words == ["--version"]:
        print("pbs_version = 2022.1.1")
        return 0
    if "-B" in words:
        print("Server: pbs01\n    job_history_enable = True\n    max_array_size = 10000\n")
        return 0
    # The cache's copy holds the jobs up to this number. NCAR's passes on options that it does not know.
    cached = cluster.settings.get("cached")
    if cluster.settings.get("cache_passes_on") and ("-E" in words or "QSCACHE_BYPASS" in os.environ):
        cached = None
    jobs = {number: job for number, job in cluster.jobs().items() if cached is None or number <= cached}
    asked = [word for word in words if word[0].isdigit()]
    listing = {}
    for word in asked:
        if _number(word) in jobs:
            listing |= _listed(cluster, jobs[_number(word)])
    unknown = [word for word in asked if _number(word) not in jobs]
    if cached is None and "-E" in words:  # one request, which names at most one of them
        unknown = [] if listing else unknown[-1:]

    if "json" in words:
        print(json.dumps({"pbs_version": "2022.1.1", "pbs_server": "pbs01", "Jobs": listing}, indent=4))
    else:
        for name, attributes in listing.items():
            print(f"Job Id: {name}")
            for key, value in attributes.items():
                print(f"    {key} = {value}")
            print()
    for word in unknown:
        if cached is None:
            print(f"qstat: Unknown Job Id {word}", file=sys.stderr)
        else:
            print(f"qstat: Unknown Job Id {word.partition('[]')[0]}")
    return _UNKNOWN_JOB if unknown else 0


def qselect(cluster, words):
    for job in cluster.jobs().values():
        if job.name == words[words.index("-N") + 1]:
            print(_id(job))


def qdel(cluster, words):
    for word in words:
        job = cluster.jobs()[_number(word)]
        for index in job.indices:
            if word in (_id(job), _id(job, index)):
                cluster.kill(job, index)


COMMANDS = {command.__name__: command for command in (qsub, qstat, qselect, qdel)}
