"""The optional hooks: `find`, `control` and `preview`."""

from anybatch._model.values import State
from anybatch.errors import RejectedError
from anybatch.testing._checks.samples import RESOURCE_VALUES
from anybatch.testing._context.check import expect
from anybatch.testing._context.hooks import HookContext


async def find_knows_a_batch_by_its_token(ctx: HookContext) -> None:
    """`find` gives the ids of a submitted batch, in a new instance, and `None` for any other."""
    ctx.needs(ctx.hooks.has("find"), "the backend has no find hook")
    batches = [
        ctx.make_batch(ctx.forever, size=size) for size in {1, min(3, ctx.capabilities.max_array_size)}
    ]
    for batch in batches:
        ids = [job.id for job in await ctx.submit(batch)]
        found = await ctx.call(ctx.suite.new_backend().find, batch)
        expect(found == ids, f"submit gave {ids}, but find gave {found}: look for Batch.token or Batch.name")
    found = await ctx.call(ctx.hooks.find, ctx.make_batch("exit 0"))
    expect(found is None, f"find gave {found} for a batch that was never submitted: return None")


async def hold_and_release(ctx: HookContext) -> None:
    """A waiting job is `held` after `control("hold")`, and no longer after `control("release")`."""
    ctx.needs_control("hold", "release")
    for _ in range(5):  # with no ordering, a job may start before the hold arrives
        job = await ctx.submit_waiting_job()
        try:
            ctx.hooks.control([job], "hold", None)
        except RejectedError:
            if ctx.capabilities.ordering:
                raise
        await ctx.wait_for_polls(2)
        state = ctx.state(job)
        if state is State.HELD or ctx.capabilities.ordering:
            break
        await ctx.call(ctx.hooks.cancel, [job])
    expect(state is State.HELD, f"after a hold, monitor gave {state}: give State.HELD for a person's hold")
    await ctx.call(ctx.hooks.control, [job], "release", None)
    await ctx.wait_until(lambda: ctx.state(job) is not State.HELD, "a released job to leave State.HELD")
    await ctx.expect_stays_live([job], "a release ended the job: it must only lift the hold")


async def signal_reaches_the_script(ctx: HookContext) -> None:
    """`control("signal")` delivers the named signal to a running script."""
    ctx.needs_control("signal")
    batch = ctx.make_batch(ctx.forever, setup="""trap 'echo USR1 >"$out/got"; kill $!; exit 7' USR1""")
    [job] = await ctx.submit(batch)
    await ctx.wait_for_running(batch, [job])
    await ctx.call(ctx.hooks.control, [job], "signal", "USR1")
    await ctx.wait_until_gone(job, advice="send the signal to the script itself")
    await ctx.read_output(
        batch, 0, "got", "the job ended without its trap for USR1: send the signal that is named"
    )


async def priority_is_passed_on(ctx: HookContext) -> None:
    """`control("priority")` tells the scheduler the value, and the job lives on."""
    ctx.needs_control("priority")
    job = await ctx.submit_waiting_job()
    sent = []
    for value in RESOURCE_VALUES["priority"]:
        with ctx.hooks.intercept() as calls:
            ctx.hooks.control([job], "priority", value)
        sent.append([(call.argv, call.stdin) for call in calls])
    first, second = sent
    await ctx.expect_stays_live([job], "a new priority ended the job")
    ctx.needs_commands(first, "control")
    ctx.needs(first != second or ctx.capabilities.ordering, "the job may have started, and needs no priority")
    expect(
        first != second,
        "control runs the same commands for two priorities: pass the value on, or take 'priority' "
        "out of Capabilities.controls",
    )


async def preview_changes_nothing(ctx: HookContext) -> None:
    """`preview` writes and submits nothing."""
    ctx.needs(ctx.hooks.has("preview"), "the backend has no preview hook")
    batch = ctx.make_batch(ctx.forever)
    before = set(batch.folder.iterdir())
    text = await ctx.call(ctx.hooks.preview, batch)
    expect(isinstance(text, str), f"preview gave {text!r}: return text")
    expect(set(batch.folder.iterdir()) == before, "preview wrote to Batch.folder: leave that to submit")
    if ctx.hooks.has("find") and (found := await ctx.call(ctx.hooks.find, batch)):
        ctx.track(batch, found)
        raise AssertionError("preview submitted the batch: leave that to submit")
    if not ctx.hooks.has("find"):
        await ctx.wait_until_gone(*await ctx.submit(ctx.make_batch("exit 0")))  # it would have come first
        expect(not any(batch.folder.glob("out.*")), "preview submitted the batch: leave that to submit")
