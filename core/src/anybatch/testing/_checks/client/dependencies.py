"""Jobs that wait for other jobs."""

from anybatch._model.values import State
from anybatch.testing._context.check import expect
from anybatch.testing._context.client import ClientContext


async def diamond(ctx: ClientContext) -> None:
    """A graph runs in order. Where the scheduler keeps order, no client need be alive for it."""
    client = ctx.own_client()
    top = ctx.spec("sleep 2; echo a >a", outputs=["a"])
    sides = [ctx.spec(f"cat a >{n}; echo {n} >>{n}", after=[top], inputs=["a"], outputs=[n]) for n in "bc"]
    barrier = ctx.spec(None, after=sides)
    bottom = ctx.spec("cat b c >part; mv part d", after=[barrier], inputs=["b", "c"], outputs=["d"])
    jobs = ctx.submit_many([top, *sides, barrier, bottom], client)
    if ctx.capabilities.ordering and ctx.capabilities.shared_filesystem:
        await ctx.wait_until(  # a client does nothing between calls
            (ctx.folder / "d").exists,
            "a graph to finish with no client. Start a batch once Batch.after has ended, and no sooner",
        )
    for job in jobs:
        await ctx.expect_end(job, State.SUCCEEDED)
    ctx.expect_file(ctx.folder / "d", "a\nb\na\nc\n")


async def failing_parent(ctx: ClientContext) -> None:
    """No descendant of a failed job runs. Each is `skipped`, and a child names the parent."""
    parent = ctx.submit("sleep 1; exit 3")
    child = ctx.submit("echo ran", after=[parent])
    grandchild = ctx.submit("echo ran", after=[ctx.submit(None, after=[child])])
    await ctx.expect_end(parent, State.FAILED, 3)
    late = ctx.submit("echo ran", after=[parent])
    for job in (child, grandchild, late):
        end = await ctx.expect_end(job, State.SKIPPED)
        ctx.expect_stdout(job, "")
        if job is not grandchild:
            expect(parent.id in (end.reason or ""), f"{end} does not name {parent.id}")


async def after_any(ctx: ClientContext) -> None:
    """`after_any` runs a job once its parents have ended, whether they failed or were cancelled."""
    fails, stopped = ctx.submit_many([ctx.spec("exit 3"), ctx.spec(f"echo started; {ctx.forever}")])
    child = ctx.submit("echo ran", after_any=[fails, stopped])
    await ctx.wait_for_start(stopped)
    await ctx.wait_for_polls(2)
    expect(child.status().state is State.PENDING, f"while its parent ran, a child was {child.status()}")
    stopped.cancel()
    await ctx.expect_end(child, State.SUCCEEDED)
    ctx.expect_stdout(child, "ran\n")


async def stage_with_own_parents(ctx: ClientContext) -> None:
    """Jobs that each wait for their own parent share a submission, and each follows its own parent."""
    client = ctx.own_client()
    commands = ["sleep 2; echo 0 >0", "exit 3", "echo 2 >2"]
    parents = [ctx.spec(command, outputs=[str(n)]) for n, command in enumerate(commands)]
    children = [ctx.spec(f"cat {n}", after=[parent], inputs=[str(n)]) for n, parent in enumerate(parents)]
    jobs = ctx.submit_many(parents + children, client)[len(parents) :]
    for n, job in enumerate(jobs):
        parent_fails = commands[n] == "exit 3"
        await ctx.expect_end(job, State.SKIPPED if parent_fails else State.SUCCEEDED)
        ctx.expect_stdout(job, "" if parent_fails else f"{n}\n")
    if ctx.capabilities.ordering and ctx.capabilities.max_array_size >= 3:
        sent = len(ctx.submissions(client))
        expect(sent <= 3, f"two stages of three jobs took {sent} submissions")
