import shutil

from anybatch import Client, JobSpec
from benchmarks.tools import in_turn, run, succeed

JOBS = 5000


def runners():
    if not shutil.which("parallel"):
        raise SystemExit("GNU parallel is missing: apt-get install parallel")
    true, lines = shutil.which("true"), "x\n" * JOBS

    def ours(pack):
        client = Client("local", config={"backends": {"local": {"cpus": 2}}})
        succeed(client, client.submit_many([JobSpec([true, "x"])] * JOBS, pack=pack))

    single, parallel, floor, packed, xargs = in_turn(
        3,
        single=lambda: ours(None),
        parallel=lambda: run("parallel", "-j2", true, input=lines),
        floor=lambda: run("xargs", "-P2", "-n1", "bash", "-c", f"{true} & wait", input=lines),
        packed=lambda: ours(250),
        xargs=lambda: run("xargs", "-P2", "-n1", true, input=lines),
    )
    speed = f"{single:.1f} s, {parallel / single:.2f}× the speed of GNU parallel"
    speed += f"; a bare bash for each job reaches {parallel / floor:.2f}×"
    yield "5,000 × `true` on local, two at a time", speed, "1.5×", parallel / single >= 1.5
    time = f"{packed:.1f} s, {packed / xargs:.2f}× the time of `xargs -P2`"
    yield "The same with `pack=250`", time, "at most 2×", packed <= 2 * xargs
