"""The verdict for each way in which a job can end."""

import signal

from anybatch._model.values import State
from anybatch.testing._context.check import expect
from anybatch.testing._context.client import ClientContext


async def forgotten_job(ctx: ClientContext) -> None:
    """A job that the scheduler has forgotten keeps its own code, and with no record it is `lost`."""
    client = ctx.own_client(forgetful=True)
    jobs = ctx.submit_many([ctx.spec("true"), ctx.spec("exit 3")], client)
    await ctx.expect_end(jobs[0], State.SUCCEEDED, 0)
    await ctx.expect_end(jobs[1], State.FAILED, 3)
    if (
        ctx.capabilities.shared_filesystem
    ):  # otherwise a missing record is a missing output, which has its own end
        # Kill the job script, which is the command's grandparent, so that it writes no record.
        kill = "read -r _ _ _ up _ </proc/$PPID/stat || up=$(ps -o ppid= -p $PPID); kill -KILL $up"
        [job] = ctx.submit_many([ctx.spec(["bash", "-c", kill])], client)
        await ctx.expect_end(job, State.LOST)


async def exit_0(ctx: ClientContext) -> None:
    """A job that exits with 0 has `succeeded`, with a host and times."""
    end = await ctx.expect_end(ctx.submit(["true"]), State.SUCCEEDED, 0)
    expect(
        end.host and end.started and end.ended and end.started.tzinfo and end.started <= end.ended,
        f"the host or a time is missing or wrong in {end}. Check Capabilities.host_variable",
    )


async def exit_3(ctx: ClientContext) -> None:
    """Any other code is `failed`, also those to which a scheduler gives a meaning."""
    codes = (3, 99, 100)
    jobs = ctx.submit_many([ctx.spec(f"exit {code}") for code in codes])
    for job, code in zip(jobs, codes, strict=True):
        await ctx.expect_end(job, State.FAILED, code)


async def failure_early_in_a_pipe(ctx: ClientContext) -> None:
    """A pipeline fails when any of its commands does."""
    await ctx.expect_end(ctx.submit("(exit 5) | cat"), State.FAILED, 5)


async def failing_setup(ctx: ClientContext) -> None:
    """A failing `setup` line fails the job before its command, and a good one shapes the command's shell."""
    specs = [ctx.spec("echo ran", setup=["false", "true"]), ctx.spec("echo $MADE", setup=["MADE=here"])]
    bad, good = ctx.submit_many(specs)
    await ctx.expect_end(bad, State.FAILED, 1)
    ctx.expect_stdout(bad, "")
    await ctx.expect_end(good, State.SUCCEEDED)
    ctx.expect_stdout(good, "here\n")


async def missing_program(ctx: ClientContext) -> None:
    """A program that the node lacks is `failed` with 127."""
    await ctx.expect_end(ctx.submit("no-such-program --version"), State.FAILED, 127)


async def sigkill(ctx: ClientContext) -> None:
    """A command that dies of SIGKILL is `failed`, with that signal."""
    async with ctx.suite.memory_lock:  # a kill for memory on the same node would be taken for the cause
        job = ctx.submit(["bash", "-c", "kill -KILL $$"])
        end = await ctx.expect_end(job, State.FAILED, 137)
    expect(end.signal == signal.SIGKILL, f"the signal is missing in {end}")


async def cancel_while_pending(ctx: ClientContext) -> None:
    """A job that is cancelled while it waits is `cancelled`, and never runs."""
    running, waiting = await ctx.submit_running_and_waiting()
    waiting.cancel()
    await ctx.expect_end(waiting, State.CANCELLED)
    expect(not running.status().state.ended, "cancelling one job ended another: cancel exactly the handles")
    running.cancel()
    await ctx.expect_end(running, State.CANCELLED)
    ctx.expect_stdout(waiting, "")


async def cancel_while_running(ctx: ClientContext) -> None:
    """A running job is `cancelled`, and another client can do that."""
    job = ctx.submit(f"echo started; {ctx.forever}")
    await ctx.wait_for_start(job)
    ctx.suite.new_client().get(job.id).cancel()
    await ctx.expect_end(job, State.CANCELLED)


async def trapped_term(ctx: ClientContext) -> None:
    """A cancelled job that traps TERM and exits with 0 is `cancelled`."""
    job = ctx.submit(f"trap 'exit 0' TERM INT; echo started; {ctx.forever}")
    await ctx.wait_for_start(job)
    job.cancel()
    await ctx.expect_end(job, State.CANCELLED)
