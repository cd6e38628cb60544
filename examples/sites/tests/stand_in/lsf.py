"""IBM LSF 10.1. Answers have the form of the published output that `plugins/lsf` is tested on.

The rules' sources are in the examples. They do not give an esub's words, so those are ours.
"""

import json
import re
import sys
import time

from .cluster import Job, Refused

_FAILED = 255  # how each of LSF's commands exits when it fails
_CAUSES = {
    "owner": "TERM_OWNER: job killed by owner",
    "memory": "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit",
}


def lsid(cluster, words):
    print(
        f"IBM Spectrum LSF Standard {cluster.settings['version']}, Jan 01 2025\n\nMy cluster name is stand-in"
    )


def bparams(cluster, words):
    print(f"\tRESOURCE_RESERVE_PER_TASK = {'Y' if cluster.settings.get('per_task') else 'N'}")


def bsub(cluster, words):
    words = [word for word in words if word != "-rn"]  # the one option without a value
    flags = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        flags[flag] = f"{flags.get(flag, '')} {value}" if flag == "-R" else value
    granted = _grant(flags, cluster.settings)
    esub = _ESUBS.get(cluster.settings.get("esub"))
    if esub and (complaint := esub(flags)):
        raise Refused(f"{complaint}\nRequest aborted by esub. Job not submitted.", _FAILED)
    name, size = re.fullmatch(r"([^\[]*)(?:\[1-(\d+)\].*)?", flags.get("-J", "")).groups()
    parents = [int(number) for number in re.findall(r"ended\((\d+)", flags.get("-w", ""))]
    job = Job(name, list(range(1, int(size) + 1)) if size else [None], granted, parents)
    cluster.submit(job, sys.stdin.read(), "LSB_JOBINDEX")
    print(f"Job <{job.number}> is submitted to queue <{flags.get('-q', 'normal')}>.")


def _grant(flags, settings):
    """What a job on one node gets: slots, megabytes reserved and allowed, and GPUs."""
    slots, requirement = int(flags.get("-n", 1)), flags.get("-R", "")
    multiplier = slots if settings.get("per_task") else 1
    granted = {"cpus": slots}
    if memory := re.search(r"rusage\[[^]]*\bmem=(\d+)", requirement):
        granted["memory"] = int(memory[1]) * multiplier
    if "-M" in flags:
        granted["limit"] = int(flags["-M"].removesuffix("MB"))
    old_gpus = re.search(r"ngpus_excl_p=([^]:,]+)", requirement)
    if "-gpu" in flags:
        if settings.get("old_gpus"):
            raise Refused("bsub: illegal option -- gpu\nUsage: bsub [-h] [-V]", _FAILED)
        options = dict(option.split("=") for option in flags["-gpu"].split(":"))
        count, _, unit = options.pop("num", "1").partition("/")
        granted |= {"gpus": int(count) * {"host": 1, "task": slots, "": multiplier}[unit], **options}
    if old_gpus:
        if not (settings.get("old_gpus") and old_gpus[1].isdigit()):
            raise Refused("Bad resource requirement syntax. Job not submitted.", _FAILED)
        granted["gpus"] = int(old_gpus[1])  # PER_HOST in lsb.resources
    return granted


def _memory_three_times(flags):
    requirement, limit = flags.get("-R", ""), flags.get("-M", "")
    agree = f"select[mem>{limit}]" in requirement and f"rusage[mem={limit}]" in requirement
    if (limit or "mem" in requirement) and not (limit.isdigit() and agree):
        return "Give -M, select[mem>N] and rusage[mem=N] the same megabytes, and try later"
    return None


def _exclusive_gpus(flags):
    if "-gpu" in flags and not ("j_exclusive=yes" in flags["-gpu"] and flags.get("-q") == "gpu"):
        return "GPU jobs need -q gpu and j_exclusive=yes"
    return None


_ESUBS = {"memory": _memory_three_times, "gpus": _exclusive_gpus}


def _named(cluster, words):
    """Yield the job and the index of each element that the arguments name, and report what is not found."""
    if "-J" in words:
        selectors = [words[words.index("-J") + 1]]
    else:
        selectors = [word for word in words if word[0].isdigit()]
    jobs = cluster.jobs().values()
    for selector in selectors:
        found = [(job, index) for job in jobs for index in job.indices if _selects(selector, job, index)]
        if not found:
            print(f"Job <{selector}> is not found", file=sys.stderr)
        yield from found


def _selects(selector, job, index):
    """A selector is like `name*`, `7`, `7[2]` or `7[2-5]`."""
    if selector.endswith("*"):
        return job.name.startswith(selector[:-1])
    number, _, indices = selector.rstrip("]").partition("[")
    if number != str(job.number):
        return False
    first, _, last = indices.partition("-")
    return not indices or int(first) <= index <= int(last or first)


def bjobs(cluster, words):
    records = []
    for job, index in _named(cluster, words):
        end = cluster.end(job, index)
        suffix = f"[{index}]" if index else ""
        state = "RUN" if cluster.started(job, index) else "PEND"
        reason = ""
        if end:
            state = "DONE" if end["code"] == 0 else "EXIT"
            reason = _CAUSES.get(end["cause"], "")
        name = job.name + suffix
        records.append({"JOBID": str(job.number), "STAT": state, "EXIT_REASON": reason, "JOB_NAME": name})
        if "-l" in words:
            print(
                f"\nJob <{job.number}{suffix}>, Job Name <{name}>, User <alice>, Status <{state}>, Command <>"
            )
            _print_events(end, reason)
        elif "-w" in words:
            print(f"{job.number} alice {state} normal login1 node1 {name} {time.strftime('%b %d %H:%M')}")
    if "-json" in words:
        print(json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records}, indent=2))


def _print_events(end, reason):
    now = time.strftime("%a %b %d %H:%M:%S")
    if end and end["code"] == 0:
        print(f"{now}: Done successfully.")
    elif end:
        print(f"{now}: Exited with exit code {end['code']}.")
    if reason:
        print(f"{now}: Completed <exit>; {reason}.")
    print("\n SCHEDULING PARAMETERS:")


def bhist(cluster, words):
    time.sleep(cluster.settings.get("bhist_seconds", 0))
    raise Refused("No matching job found", _FAILED)


def bkill(cluster, words):
    for job, index in _named(cluster, words):
        cluster.kill(job, index)
        print(f"Job <{job.number}> is being terminated")


COMMANDS = {command.__name__: command for command in (lsid, bparams, bsub, bjobs, bhist, bkill)}
