"""Runs one command on a Dask worker."""

import contextlib
import fcntl
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import IO, Any

from distributed import Worker, WorkerPlugin, get_worker
from distributed.core import Status
from distributed.utils import sync

from anybatch import State
from anybatch_farm._run.workers import records as _records

_DOUBT_SECONDS = 2.0  # for a worker that is being stopped to notice
_KILL_SECONDS = 5.0
_TICK_SECONDS = 1.1  # so that a write gets another time than an old file, also where times are whole seconds
_PATH = {"PATH": os.defpath}
_SERVING = (Status.running, Status.paused, Status.closing_gracefully)

# Leads the command's process group. If the worker dies, its input ends and it takes the group with it.
# Given a line instead, it exits, with 1 if a signal reached it.
_GUARD = """trap 'seen=1 woke=1' TERM INT HUP CONT
until read -r line; do
    [ "$woke" ] || { trap '' TERM; kill -TERM 0; sleep 1; kill -KILL 0; }
    woke=
done
exit "${seen:-0}"
"""
# A failing line of the setup fails the command, and so does leaving the shell there.
_SETUP = """trap 'exit "$(($? ? $? : 1))"' EXIT
trap '_ab_s=$?; ((${{#BASH_SOURCE[@]}})) || exit $_ab_s' ERR
{}
trap - ERR; [[ $(trap -p EXIT) != *'$? ? $? : 1'* ]] || trap - EXIT
"""
# Comes just before the command, as proof that nothing ended or replaced its shell. A trap on EXIT that the
# setup has set may end in `exit 0`, so the command's code is told before that runs.
_REACHED = """_ab_tell() {{ echo "$1" 2>/dev/null >&{0}; return "$1"; }}
_ab_guard() {{ [[ -z ${{3-}} ]] || trap -- "_ab_tell \\$? && :; $3" EXIT; }}
eval "_ab_guard $(trap -p EXIT)"; _ab_tell 0; """
# The schedulers' variables for a job's place in its array, and for that array's extent.
_INDEX_NAMES = ("SLURM_ARRAY_TASK_ID", "SGE_TASK_ID", "LSB_JOBINDEX", "PBS_ARRAY_INDEX", "PBS_ARRAYID")
_ARRAY_PREFIXES = ("SLURM_ARRAY_TASK_", "SGE_TASK_", "LSB_JOBINDEX_")


def _host() -> str:
    return next(iter(os.environ.get("ANYBATCH_HOSTS", "").split()), socket.gethostname())


def same_host(one: str, other: str) -> bool:
    """`n1` is `n1.example.org`, and `n1.example.com` is not."""
    one, other = one.lower(), other.lower()
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


class Hosts(WorkerPlugin):
    """Gives a worker one Dask resource for each list of hosts that it is in."""

    def __init__(self, lists: Mapping[str, Collection[str]]) -> None:
        self._lists = lists

    async def setup(self, worker: Worker) -> None:
        ours = [name for name, hosts in self._lists.items() if any(same_host(_host(), h) for h in hosts)]
        if ours:
            await worker.set_resources(**dict.fromkeys(ours, worker.state.nthreads))
        await worker.scheduler.farm_placed(address=worker.address)


def run(text: str) -> None:
    """Dask hands a dead worker's tasks out again, so each claims its attempt before it starts."""
    worker, order = get_worker(), json.loads(text)
    name, ticket = str(worker.name), order["ticket"]
    record = {"key": order["key"], "attempt": order["attempt"], "worker": name, "host": _host()}
    values = {"id": f"{name}-{order['index']}", "index": str(order["index"]), "name": order["name"]}
    for stream in ("stdin", "stdout", "stderr"):
        path = re.sub(r"\{(id|index|name)\}", lambda match: values[match[1]], order[stream])
        record[stream] = os.path.normpath(os.path.join(order["cwd"], path))
    record["started"] = time.time()
    if not sync(
        worker.loop, worker.scheduler.farm_claim, ticket=ticket, address=worker.address, record=record
    ):
        return
    variables = {
        "JOB_ID": values["id"],
        "INDEX": values["index"],
        "ATTEMPT": order["attempt"],
        "CPUS": order["cpus"],
    }
    env = {name: value for name, value in os.environ.items() if not name.startswith(_ARRAY_PREFIXES)}
    env |= {name: values["index"] for name in _INDEX_NAMES if name in os.environ}
    env |= {**order["env"], **{f"ANYBATCH_{k}": str(v) for k, v in variables.items()}}
    try:
        outcome = _execute(order, record, env, lambda: worker.status in _SERVING)
    except OSError as error:
        outcome = State.FAILED, None, f"cannot start: {error}"
    if outcome:  # or else the client reports the worker's end on this command
        state, code, reason = outcome
        record |= {"state": str(state), "code": code, "reason": reason, "ended": time.time()}
        if state is State.SUCCEEDED:
            with contextlib.suppress(OSError):  # the client still hears of it
                _records.append(Path(order["run"]), name, record)
        sync(worker.loop, worker.scheduler.farm_report, ticket=ticket, record=record)


def _argv(order: Mapping[str, Any], proof: int) -> list[str]:
    command, prefix, setup = order["command"], order["prefix"], order["setup"]
    bash = ["bash", "-o", "pipefail", "-c", "--"]
    if not isinstance(command, str):
        command = f"exec -- {shlex.join([*prefix, *command])}"
    elif prefix:
        command = f"exec -- {shlex.join([*prefix, *bash, command])}"
    if not setup:
        return [*bash, f"echo 0 >&{proof}; exec {proof}>&-; eval -- {shlex.quote(command)}"]
    lines = "\n".join(
        f"eval -- {shlex.quote(line)}; _ab_s=$?; ((_ab_s == 0)) || exit $_ab_s" for line in setup
    )
    return [*bash, f"{_SETUP.format(lines)}{_REACHED.format(proof)}eval -- {shlex.quote(command)}"]


def _describe(path: str) -> list[tuple[int, int, int]]:
    """What any write to a file, or within a folder, changes. Empty if nothing there could be old."""
    paths = [path] if os.path.isfile(path) else []
    for folder, _, names in os.walk(path):
        paths += [folder, *(os.path.join(folder, name) for name in names)]
    found = (os.stat(each) for each in paths if os.path.exists(each))
    return sorted((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in found)


def _create(path: str, attempt: int) -> IO[bytes]:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if attempt > 1 and os.path.isfile(path) and not path.startswith("/dev/"):
        os.replace(path, f"{path}.attempt{attempt - 1}")
    return open(path, "wb")


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _execute(
    order: Mapping[str, Any], paths: Mapping[str, Any], env: Mapping[str, str], serving: Callable[[], bool]
) -> tuple[State, int | None, str | None] | None:
    """The state, the code and the reason, or `None` if the worker was stopped meanwhile."""
    for path in (".", *order["inputs"]):
        os.stat(os.path.join(order["cwd"], path))
    outputs = {name: os.path.join(order["cwd"], name) for name in order["outputs"]}
    for path in outputs.values():
        os.makedirs(os.path.dirname(path.rstrip("/")), exist_ok=True)
    old = {name: found for name, path in outputs.items() if (found := _describe(path))}
    if old:
        time.sleep(_TICK_SECONDS)
    with contextlib.ExitStack() as stack:
        proof, teller = map(stack.enter_context, socket.socketpair())
        stdin = stack.enter_context(open(paths["stdin"], "rb"))
        stdout = stderr = stack.enter_context(_create(paths["stdout"], order["attempt"]))
        if paths["stderr"] != paths["stdout"]:
            stderr = stack.enter_context(_create(paths["stderr"], order["attempt"]))
        guard = subprocess.Popen(["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0, env=_PATH)
        stack.enter_context(guard)
        stack.callback(_signal, guard.pid, signal.SIGKILL)
        streams: dict[str, Any] = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        # A high number, out of the way of a setup's own redirections.
        told = fcntl.fcntl(teller, fcntl.F_DUPFD_CLOEXEC, 100)
        stack.callback(os.close, told)
        process = subprocess.Popen(
            _argv(order, told), cwd=order["cwd"], env=env, process_group=guard.pid, pass_fds=[told], **streams
        )
        in_time = _wait(process, order["time"] or float("inf"), serving)
        if not in_time:
            _signal(guard.pid, signal.SIGTERM)
            _wait(process, _KILL_SECONDS, lambda: True)
            process.kill()
        code = process.wait() if process.wait() >= 0 else 128 - process.wait()
        with contextlib.suppress(BrokenPipeError):
            os.write(guard.stdin.fileno() if guard.stdin else -1, b"\n")
        if in_time and (guard.wait() or code >= 128):
            time.sleep(_DOUBT_SECONDS)
        if (not in_time or guard.wait() or code >= 128) and not serving():
            return None
        teller.shutdown(socket.SHUT_WR)
        codes = proof.recv(1024).split()
    if not in_time:
        return State.TIMEOUT, code, f"ran past its limit of {order['time']:g} s"
    if not codes:
        return State.FAILED, code or 1, "its setup failed, or ended or replaced the shell, before the command"
    if code := code or int(codes[-1]):
        return State.FAILED, code, f"exited with code {code}"
    for name, path in outputs.items():
        if not os.path.exists(path):
            return State.FAILED, 0, f"left no output {name}"
        if name in old and _describe(path) == old[name]:
            return State.FAILED, 0, f"did not write its output {name}, which is left from an earlier run"
    return State.SUCCEEDED, 0, None


def _wait(process: "subprocess.Popen[bytes]", seconds: float, patient: Callable[[], bool]) -> bool:
    """Whether it ended in that time, and while `patient` held."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and patient():
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(min(left, 0.5))
            return True
    return process.poll() is not None
