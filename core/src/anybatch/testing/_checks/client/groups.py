"""Many jobs in one call: arrays, and the limits on running and submitting."""

import itertools

from anybatch._model.values import State
from anybatch.testing._context.check import expect
from anybatch.testing._context.client import ClientContext


async def group_is_sent_as_arrays(ctx: ClientContext) -> None:
    """Different commands share a submission where there are arrays, and each runs once as itself."""
    jobs = ctx.submit_many([ctx.spec(f"echo {n} $ANYBATCH_JOB_ID; exit {n}") for n in range(4)])
    for n, job in enumerate(jobs):
        await ctx.expect_end(job, State.FAILED if n else State.SUCCEEDED, n)
        ctx.expect_stdout(job, f"{n} {job.id}\n")
    expect(len({job.native_id for job in jobs}) == 4, "jobs share a native id: give each element its own")
    ctx.expect_fewest_submissions(jobs)


async def max_running(ctx: ClientContext) -> None:
    """No more than `max_running` jobs of a group run at once."""
    jobs = ctx.submit_many([ctx.spec("date +%s; sleep 2; date +%s") for _ in range(3)], max_running=1)
    for job in jobs:
        await ctx.expect_end(job, State.SUCCEEDED)
    spans = sorted(list(map(int, job.stdout.read_text().split())) for job in jobs)
    expect(
        all(end <= next_start for (_, end), (next_start, _) in itertools.pairwise(spans)),
        f"jobs overlapped under max_running=1: {spans}. Honour Batch.max_running, or set throttle=False",
    )


async def submit_limits(ctx: ClientContext) -> None:
    """Under `max_queued` and `submit_rate`, jobs are held back and fed in, and each runs once."""
    client = ctx.own_client(max_queued=2, submit_rate="20/m")
    jobs = ctx.submit_many([ctx.spec(f"echo {n}") for n in range(4)], client)
    for n, job in enumerate(jobs):
        await ctx.expect_end(job, State.SUCCEEDED)
        ctx.expect_stdout(job, f"{n}\n")
    sizes = [submission.batch.size for submission in ctx.submissions(client)]
    expect(max(sizes) <= 2 and sum(sizes) == 4, f"under max_queued=2, four jobs went out as {sizes}")
    times = sorted({job._row().batch.submitted for job in jobs})
    gap = min(after - before for before, after in itertools.pairwise(times))
    # 20 a minute is one every 3 s. The rest allows for the clock.
    expect(gap >= 2.9, f"under a submit_rate of 20 a minute, two were {gap:.1f} s apart")
