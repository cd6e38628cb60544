import os
import shutil
import sys
from pathlib import Path
from statistics import median

from anybatch import Client, JobSpec
from benchmarks.tools import in_turn, run, succeed

JOBS = 5000
ONLY_LOOPBACK = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
WITH_HYPERQUEUE = Path(__file__).resolve().with_name("with_hyperqueue.py")


def runners():
    for program, package in (("parallel", "parallel"), ("ip", "iproute2")):
        if not shutil.which(program):
            raise SystemExit(f"{program} is missing: apt-get install {package}")
    true, lines = shutil.which("true"), "x\n" * JOBS
    of_hyperqueue = []  # as it measures them, without the start of Python

    def ours(pack):
        client = Client("local", config={"backends": {"local": {"cpus": 2}}})
        succeed(client, client.submit_many([JobSpec([true, "x"])] * JOBS, pack=pack))

    def theirs():
        command = (sys.executable, WITH_HYPERQUEUE, str(JOBS), true, "x")
        printed = run(*ONLY_LOOPBACK, *command, env=os.environ | {"HOME": os.getcwd(), "TQDM_DISABLE": "1"})
        of_hyperqueue.append(float(printed.split()[-1]))

    single, xargs, _, parallel, packed = in_turn(
        3,
        single=lambda: ours(None),
        xargs=lambda: run("xargs", "-P2", "-n1", true, input=lines),
        hyperqueue=theirs,
        parallel=lambda: run("parallel", "-j2", true, input=lines),
        packed=lambda: ours(250),
    )
    time = f"{single:.1f} s, {single / xargs:.2f}× the time of `xargs -P2`"
    yield "5,000 × `true` on local, two at a time", time, "at most 1.5×", single <= 1.5 * xargs
    hyperqueue = median(of_hyperqueue)
    time = f"{single / hyperqueue:.2f}× the time of HyperQueue, {single / parallel:.2f}× that of GNU parallel"
    yield "The same against peers", time, "at most 0.5× HyperQueue's", single <= hyperqueue / 2
    time = f"{packed:.1f} s, {packed / xargs:.2f}× the time of `xargs -P2`"
    yield "The same with `pack=250`", time, "at most 2×", packed <= 2 * xargs
